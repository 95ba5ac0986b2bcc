// CUB's reductions and scans over a warp and over a block.
#pragma once

namespace cub {

struct Sum { template <class T> __ENCKE_FN T operator()(T a, T b) const { return a + b; } };
struct Min { template <class T> __ENCKE_FN T operator()(T a, T b) const { return b < a ? b : a; } };
struct Max { template <class T> __ENCKE_FN T operator()(T a, T b) const { return a < b ? b : a; } };

// Each algorithm gives the same result, but for the order in which floats are added.
enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

// A logical warp. Unless its size is a power of two, each warp has only one.
template <int Lanes> struct __logical_warp {
  static constexpr int kWidth = (Lanes & (Lanes - 1)) == 0 ? Lanes : 32;
  static __device__ int rank() { return __encke_lane() % kWidth; }
  static __device__ unsigned mask() { return ~0u >> (32 - Lanes) << (__encke_lane() & -kWidth & 31); }
};

// Shared memory cannot hold a type with a constructor.
template <class T, int Count> struct __uninitialized {
  alignas(T) unsigned char bytes[Count * sizeof(T)];
  __device__ T& operator[](int index) { return ((T*)bytes)[index]; }
};

template <class T, int Lanes = 32, int = 0> class WarpReduce {
  typedef __logical_warp<Lanes> Warp;

 public:
  struct TempStorage {};
  __device__ WarpReduce(TempStorage&) {}

  // Only the first lane gets the result.
  template <class Operation> __device__ T Reduce(T value, Operation operation, int valid = Lanes) {
    for (int delta = 1; delta < Lanes; delta *= 2) {
      const T later = __shfl_down_sync(Warp::mask(), value, delta, Warp::kWidth);
      if (Warp::rank() + delta < valid && Warp::rank() + delta < Lanes) value = operation(value, later);
    }
    return value;
  }
  __device__ T Sum(T value, int valid = Lanes) { return Reduce(value, cub::Sum(), valid); }
  __device__ T Min(T value, int valid = Lanes) { return Reduce(value, cub::Min(), valid); }
  __device__ T Max(T value, int valid = Lanes) { return Reduce(value, cub::Max(), valid); }
};

template <class T, int Lanes = 32, int = 0> class WarpScan {
  typedef __logical_warp<Lanes> Warp;

 public:
  struct TempStorage {};
  __device__ WarpScan(TempStorage&) {}

  __device__ T Broadcast(T value, unsigned lane) { return __shfl_sync(Warp::mask(), value, lane, Warp::kWidth); }

  template <class Operation> __device__ void InclusiveScan(T value, T& result, Operation operation) {
    for (int delta = 1; delta < Lanes; delta *= 2) {
      const T earlier = __shfl_up_sync(Warp::mask(), value, delta, Warp::kWidth);
      if (Warp::rank() >= delta) value = operation(earlier, value);
    }
    result = value;
  }
  template <class Operation> __device__ void InclusiveScan(T value, T& result, Operation operation, T& total) {
    InclusiveScan(value, result, operation);
    total = Broadcast(result, Lanes - 1);
  }
  // The first lane's exclusive result is undefined.
  template <class Operation> __device__ void Scan(T value, T& inclusive, T& exclusive, Operation operation) {
    InclusiveScan(value, inclusive, operation);
    exclusive = __shfl_up_sync(Warp::mask(), inclusive, 1, Warp::kWidth);
  }
  template <class Operation> __device__ void ExclusiveScan(T value, T& result, Operation operation) {
    Scan(value, value, result, operation);
  }
  template <class Operation> __device__ void ExclusiveScan(T value, T& result, T initial, Operation operation, T& total) {
    Scan(value, value, result, operation);
    total = Broadcast(value, Lanes - 1);
    result = Warp::rank() == 0 ? T(initial) : T(operation(initial, result));
  }
  template <class Operation> __device__ void ExclusiveScan(T value, T& result, T initial, Operation operation) {
    T total;
    ExclusiveScan(value, result, initial, operation, total);
  }
  template <class... Total> __device__ void InclusiveSum(T value, T& result, Total&... total) {
    InclusiveScan(value, result, cub::Sum(), total...);
  }
  template <class... Total> __device__ void ExclusiveSum(T value, T& result, Total&... total) {
    ExclusiveScan(value, result, T(), cub::Sum(), total...);
  }
};

// What a block's reduction and its scan have in common.
template <class T, int Threads> class __block_collective {
 public:
  static constexpr int kWarps = (Threads + 31) / 32;
  // The total of each warp, and then the block's prefix.
  struct TempStorage : __uninitialized<T, kWarps + 1> {};

  __device__ __block_collective(TempStorage& totals) : totals_(totals) {}
  __device__ __block_collective() : totals_(OwnStorage()) {}

 protected:
  static __device__ TempStorage& OwnStorage() {
    __shared__ TempStorage storage;
    return storage;
  }
  template <int Items, class Operation> static __device__ T Fold(const T (&values)[Items], Operation operation) {
    T result = values[0];
    for (int i = 1; i < Items; ++i) result = operation(result, values[i]);
    return result;
  }

  TempStorage& totals_;
};

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int = 0>
class BlockReduce : public __block_collective<T, X * Y * Z> {
  typedef __block_collective<T, X * Y * Z> Base;

 public:
  __device__ BlockReduce() {}
  __device__ BlockReduce(typename Base::TempStorage& storage) : Base(storage) {}

  // Only the first thread gets the result.
  template <class Operation> __device__ T Reduce(T value, Operation operation, int valid = X * Y * Z) {
    const int rank = __encke_thread_rank();
    valid = min(valid, X * Y * Z);
    typename WarpReduce<T>::TempStorage none;
    value = WarpReduce<T>(none).Reduce(value, operation, valid - (rank & -32));
    if (rank % 32 == 0) this->totals_[rank / 32] = value;
    __syncthreads();
    for (int warp = 1; rank == 0 && 32 * warp < valid; ++warp) value = operation(value, this->totals_[warp]);
    return value;
  }
  template <int Items, class Operation> __device__ T Reduce(T (&values)[Items], Operation operation) {
    return Reduce(Base::Fold(values, operation), operation);
  }
  __device__ T Sum(T value, int valid = X * Y * Z) { return Reduce(value, cub::Sum(), valid); }
  template <int Items> __device__ T Sum(T (&values)[Items]) { return Reduce(values, cub::Sum()); }
};

// In each scan, `last` is nothing, a variable that gets the block's total, or a function that takes
// that total and returns the block's prefix.
template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1, int = 0>
class BlockScan : public __block_collective<T, X * Y * Z> {
  typedef __block_collective<T, X * Y * Z> Base;

  // What comes before a thread's values, if anything does.
  struct Prefix {
    T value;
    bool any;
    template <class Operation> __device__ T Then(T next, Operation operation) const {
      return any ? T(operation(value, next)) : T(next);
    }
  };

  template <class Operation> __device__ Prefix PrefixOf(T value, Operation operation, T& total) {
    const int rank = __encke_thread_rank();
    typename WarpScan<T>::TempStorage none;
    T inclusive = value;
    Prefix prefix = {value, rank % 32 != 0};
    WarpScan<T>(none).Scan(value, inclusive, prefix.value, operation);
    if (rank % 32 == 31 || rank == X * Y * Z - 1) this->totals_[rank / 32] = inclusive;
    __syncthreads();
    total = this->totals_[0];
    for (int warp = 1; warp < Base::kWarps; ++warp) {
      if (warp == rank / 32) prefix = {prefix.any ? T(operation(total, prefix.value)) : T(total), true};
      total = operation(total, this->totals_[warp]);
    }
    return prefix;
  }
  template <class Operation> __device__ Prefix PrefixOf(T value, Operation operation) {
    T total = value;
    return PrefixOf(value, operation, total);
  }
  template <class Operation, class Callback> __device__ Prefix PrefixOf(T value, Operation operation, Callback& callback) {
    T total = value;
    const Prefix prefix = PrefixOf(value, operation, total);
    if (__encke_thread_rank() < 32) {
      const T before = callback(total);
      if (__encke_thread_rank() == 0) this->totals_[Base::kWarps] = before;
    }
    __syncthreads();
    const T before = this->totals_[Base::kWarps];
    return {prefix.any ? T(operation(before, prefix.value)) : T(before), true};
  }

  template <int Items, class Operation>
  static __device__ void Exclusive(T (&values)[Items], T (&results)[Items], Prefix prefix, Operation operation) {
    for (int i = 0; i < Items; ++i) {
      const T next = prefix.Then(values[i], operation);
      results[i] = prefix.value;
      prefix = {next, true};
    }
  }
  template <class Operation> static __device__ void Exclusive(T, T& result, Prefix prefix, Operation) {
    result = prefix.value;
  }
  template <class Operation> static __device__ T Fold(T value, Operation) { return value; }
  using Base::Fold;
  template <class Value> static constexpr bool kIsValue = __is_convertible(Value, T);

 public:
  __device__ BlockScan() {}
  __device__ BlockScan(typename Base::TempStorage& storage) : Base(storage) {}

  template <class Operation, class... Last>
  __device__ void InclusiveScan(T value, T& result, Operation operation, Last&... last) {
    result = PrefixOf(value, operation, last...).Then(value, operation);
  }
  template <int Items, class Operation, class... Last>
  __device__ void InclusiveScan(T (&values)[Items], T (&results)[Items], Operation operation, Last&... last) {
    Prefix prefix = PrefixOf(Fold(values, operation), operation, last...);
    for (int i = 0; i < Items; ++i) {
      prefix = {prefix.Then(values[i], operation), true};
      results[i] = prefix.value;
    }
  }
  template <class Input, class Output, class Operation, class... Total, __ENCKE_IF(!kIsValue<Operation>, int) = 0>
  __device__ void ExclusiveScan(Input&& values, Output& results, __encke_operand<T> initial, Operation operation, Total&... total) {
    const Prefix prefix = PrefixOf(Fold(values, operation), operation, total...);
    Exclusive(values, results, {prefix.any ? T(operation(initial, prefix.value)) : T(initial), true}, operation);
  }
  template <class Input, class Output, class Operation, class Callback, __ENCKE_IF(!kIsValue<Operation>, int) = 0>
  __device__ void ExclusiveScan(Input&& values, Output& results, Operation operation, Callback& callback) {
    Exclusive(values, results, PrefixOf(Fold(values, operation), operation, callback), operation);
  }
  template <class Input, class Output, class... Last>
  __device__ void InclusiveSum(Input&& values, Output& results, Last&... last) {
    InclusiveScan(values, results, cub::Sum(), last...);
  }
  template <class Input, class Output, class... Last>
  __device__ void ExclusiveSum(Input&& values, Output& results, Last&... last) {
    const Prefix prefix = PrefixOf(Fold(values, cub::Sum()), cub::Sum(), last...);
    Exclusive(values, results, {prefix.any ? T(prefix.value) : T(), true}, cub::Sum());
  }
};

}  // namespace cub

namespace cuda {
template <class = void> struct minimum : cub::Min {};
template <class = void> struct maximum : cub::Max {};
}  // namespace cuda
