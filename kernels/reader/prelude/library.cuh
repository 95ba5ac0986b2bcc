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
using true_type = integral_constant<bool, true>;
using false_type = integral_constant<bool, false>;
template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <class T> struct is_integral : false_type {};
template <class T> struct is_integral<const T> : is_integral<T> {};
template <class T> struct is_floating_point : false_type {};
template <class T> struct is_floating_point<const T> : is_floating_point<T> {};
template <bool V, class T = void> using enable_if_t = typename enable_if<V, T>::type;
template <bool V, class A, class B> using conditional_t = typename conditional<V, A, B>::type;
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <class T> constexpr bool is_integral_v = is_integral<T>::value;
template <class T> constexpr bool is_floating_point_v = is_floating_point<T>::value;

template <class T> struct numeric_limits;
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

#define ENCKE_INTEGER(T, least, most)                 \
  template <> struct is_integral<T> : true_type {};   \
  template <> struct numeric_limits<T> {              \
    static constexpr bool is_integer = true;          \
    static constexpr bool is_signed = (least) < 0;    \
    static constexpr T min() { return least; }        \
    static constexpr T lowest() { return least; }     \
    static constexpr T max() { return most; }         \
  };
ENCKE_INTEGER(bool, 0, 1)
ENCKE_INTEGER(char, SCHAR_MIN, SCHAR_MAX)
ENCKE_INTEGER(signed char, SCHAR_MIN, SCHAR_MAX)
ENCKE_INTEGER(unsigned char, 0, UCHAR_MAX)
ENCKE_INTEGER(short, SHRT_MIN, SHRT_MAX)
ENCKE_INTEGER(unsigned short, 0, USHRT_MAX)
ENCKE_INTEGER(int, INT_MIN, INT_MAX)
ENCKE_INTEGER(unsigned, 0, UINT_MAX)
ENCKE_INTEGER(long, LONG_MIN, LONG_MAX)
ENCKE_INTEGER(unsigned long, 0, ULONG_MAX)
ENCKE_INTEGER(long long, LLONG_MIN, LLONG_MAX)
ENCKE_INTEGER(unsigned long long, 0, ULLONG_MAX)

#define ENCKE_REAL(T, prefix)                                   \
  template <> struct is_floating_point<T> : true_type {};       \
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
