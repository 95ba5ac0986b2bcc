#line 1 "<standard library>"
// The part of the C++ library that device code commonly takes from <algorithm>, <limits> and
// <type_traits>. Unlike the rest of the prelude this is compiled: it becomes a file of the program.
namespace std {

template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T> constexpr T clamp(T v, T low, T high) { return v < low ? low : high < v ? high : v; }
template <class T> void swap(T& a, T& b) { T kept = a; a = b; b = kept; }

template <class T, T V> struct integral_constant {
  static constexpr T value = V;
  constexpr operator T() const { return V; }
};
template <bool V> using bool_constant = integral_constant<bool, V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;
template <class T> T&& declval();
template <class = void> struct plus { template <class T> constexpr T operator()(T a, T b) const { return a + b; } };
template <class = void> struct multiplies { template <class T> constexpr T operator()(T a, T b) const { return a * b; } };

template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool V, class T = void> using enable_if_t = typename enable_if<V, T>::type;
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool V, class A, class B> using conditional_t = typename conditional<V, A, B>::type;

#define ENCKE_MAPS(name, ...)                                      \
  template <class T> struct name { using type = __VA_ARGS__; };    \
  template <class T> using name##_t = typename name<T>::type;
#define ENCKE_STRIPS(name, pattern) template <class T> struct name<pattern> { using type = T; };
ENCKE_MAPS(remove_const, T) ENCKE_STRIPS(remove_const, const T)
ENCKE_MAPS(remove_volatile, T) ENCKE_STRIPS(remove_volatile, volatile T)
ENCKE_MAPS(remove_cv, remove_const_t<remove_volatile_t<T>>)
ENCKE_MAPS(remove_reference, T) ENCKE_STRIPS(remove_reference, T&) ENCKE_STRIPS(remove_reference, T&&)
ENCKE_MAPS(remove_cvref, remove_cv_t<remove_reference_t<T>>)
ENCKE_MAPS(remove_pointer, T) ENCKE_STRIPS(remove_pointer, T*) ENCKE_STRIPS(remove_pointer, T* const)
ENCKE_STRIPS(remove_pointer, T* volatile) ENCKE_STRIPS(remove_pointer, T* const volatile)
ENCKE_MAPS(remove_extent, T) ENCKE_STRIPS(remove_extent, T[])
template <class T, size_t N> struct remove_extent<T[N]> { using type = T; };
ENCKE_MAPS(add_const, const T) ENCKE_MAPS(add_pointer, remove_reference_t<T>*)
template <class T> T encke_by_value(T);
ENCKE_MAPS(decay, decltype(std::encke_by_value(std::declval<T>())))
template <class A, class B> struct common_type { using type = decay_t<decltype(true ? declval<A>() : declval<B>())>; };
template <class A, class B> using common_type_t = typename common_type<A, B>::type;

template <class T> struct encke_number { static constexpr int kind = 0; static constexpr bool is_signed = false; };
ENCKE_MAPS(make_signed, typename encke_number<T>::Signed)
ENCKE_MAPS(make_unsigned, typename encke_number<T>::Unsigned)

#define ENCKE_TESTS(name, ...)                                         \
  template <class T> struct name : bool_constant<(__VA_ARGS__)> {};    \
  template <class T> constexpr bool name##_v = name<T>::value;
ENCKE_TESTS(is_void, is_same_v<remove_cv_t<T>, void>)
ENCKE_TESTS(is_const, !is_same_v<remove_const_t<T>, T>)
ENCKE_TESTS(is_volatile, !is_same_v<remove_volatile_t<T>, T>)
ENCKE_TESTS(is_pointer, !is_same_v<remove_pointer_t<T>, T>)
ENCKE_TESTS(is_reference, !is_same_v<remove_reference_t<T>, T>)
ENCKE_TESTS(is_array, !is_same_v<remove_extent_t<T>, T>)
ENCKE_TESTS(is_integral, encke_number<remove_cv_t<T>>::kind == 1)
ENCKE_TESTS(is_floating_point, encke_number<remove_cv_t<T>>::kind == 2)
ENCKE_TESTS(is_arithmetic, encke_number<remove_cv_t<T>>::kind != 0)
ENCKE_TESTS(is_signed, encke_number<remove_cv_t<T>>::is_signed)
ENCKE_TESTS(is_unsigned, is_integral_v<T> && !is_signed_v<T>)
ENCKE_TESTS(is_enum, __is_enum(T)) ENCKE_TESTS(is_class, __is_class(T)) ENCKE_TESTS(is_empty, __is_empty(T))
ENCKE_TESTS(is_trivial, __is_trivial(T)) ENCKE_TESTS(is_trivially_copyable, __is_trivially_copyable(T))
ENCKE_TESTS(is_standard_layout, __is_standard_layout(T)) ENCKE_TESTS(negation, !T::value)
template <class A, class B> struct is_base_of : bool_constant<__is_base_of(A, B)> {};
template <class A, class B> constexpr bool is_base_of_v = is_base_of<A, B>::value;
template <class... T> struct conjunction : true_type {};
template <class A, class... T> struct conjunction<A, T...> : conditional_t<A::value, conjunction<T...>, A> {};
template <class... T> struct disjunction : false_type {};
template <class A, class... T> struct disjunction<A, T...> : conditional_t<A::value, A, disjunction<T...>> {};
template <class... T> constexpr bool conjunction_v = conjunction<T...>::value;
template <class... T> constexpr bool disjunction_v = disjunction<T...>::value;

template <class T> struct numeric_limits;
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

#define ENCKE_INTEGER(T, base, least, most)           \
  template <> struct encke_number<T> {                \
    static constexpr int kind = 1;                    \
    static constexpr bool is_signed = (least) < 0;    \
    using Signed = signed base;                       \
    using Unsigned = unsigned base;                   \
  };                                                  \
  template <> struct numeric_limits<T> {              \
    static constexpr bool is_integer = true;          \
    static constexpr bool is_signed = (least) < 0;    \
    static constexpr T min() { return least; }        \
    static constexpr T lowest() { return least; }     \
    static constexpr T max() { return most; }         \
  };
ENCKE_INTEGER(bool, char, 0, 1)
ENCKE_INTEGER(char, char, SCHAR_MIN, SCHAR_MAX)
ENCKE_INTEGER(signed char, char, SCHAR_MIN, SCHAR_MAX)
ENCKE_INTEGER(unsigned char, char, 0, UCHAR_MAX)
ENCKE_INTEGER(short, short, SHRT_MIN, SHRT_MAX)
ENCKE_INTEGER(unsigned short, short, 0, USHRT_MAX)
ENCKE_INTEGER(int, int, INT_MIN, INT_MAX)
ENCKE_INTEGER(unsigned, int, 0, UINT_MAX)
ENCKE_INTEGER(long, long, LONG_MIN, LONG_MAX)
ENCKE_INTEGER(unsigned long, long, 0, ULONG_MAX)
ENCKE_INTEGER(long long, long long, LLONG_MIN, LLONG_MAX)
ENCKE_INTEGER(unsigned long long, long long, 0, ULLONG_MAX)

#define ENCKE_REAL(T, prefix)                                   \
  template <> struct encke_number<T> {                          \
    static constexpr int kind = 2;                              \
    static constexpr bool is_signed = true;                     \
  };                                                            \
  template <> struct numeric_limits<T> {                        \
    static constexpr bool is_integer = false;                   \
    static constexpr bool is_signed = true;                     \
    static constexpr T min() { return prefix##_MIN; }           \
    static constexpr T lowest() { return -prefix##_MAX; }       \
    static constexpr T max() { return prefix##_MAX; }           \
    static constexpr T epsilon() { return prefix##_EPSILON; }   \
    static constexpr T infinity() { return INFINITY; }          \
    static constexpr T quiet_NaN() { return NAN; }              \
  };
ENCKE_REAL(float, FLT)
ENCKE_REAL(double, DBL)

}  // namespace std
