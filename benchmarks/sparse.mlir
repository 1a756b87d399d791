// The convolution of benchmarks/sparse.py for MLIR's sparsifier. That script fills in the fields that start with a
// dollar sign. For each sparsity this prints the best time in seconds, then the sum of one convolution's output.

#vector = #sparse_tensor.encoding<{ map = (i) -> (i : compressed) }>

func.func private @rtclock() -> f64

func.func @convolve(%x: tensor<?xf64, #vector>, %f: tensor<?xf64>, %out: tensor<?xf64>) -> tensor<?xf64> {
  %result = linalg.generic {
    indexing_maps = [affine_map<($loops) -> (p + r)>, affine_map<($loops) -> (r)>, affine_map<($loops) -> (p)>],
    iterator_types = [$kinds]
  } ins(%x, %f : tensor<?xf64, #vector>, tensor<?xf64>) outs(%out : tensor<?xf64>) attrs = {sorted = true} {
  ^body(%value: f64, %weight: f64, %old: f64):
    %term = arith.mulf %value, %weight : f64
    %new = arith.addf %old, %term : f64
    linalg.yield %new : f64
  } -> tensor<?xf64>
  return %result : tensor<?xf64>
}

// As `thinned` in the script: 1 where a hash of the index, modulo 100, is at least the sparsity.
func.func @thinned(%length: index, %sparsity: i64) -> tensor<?xf64> {
  %multiplier = arith.constant 6364136223846793005 : i64
  %half = arith.constant 32 : i64
  %hundred = arith.constant 100 : i64
  %dense = tensor.generate %length {
  ^element(%at: index):
    %0 = arith.index_cast %at : index to i64
    %1 = arith.muli %0, %multiplier : i64
    %2 = arith.shrui %1, %half : i64
    %3 = arith.xori %1, %2 : i64
    %4 = arith.muli %3, %multiplier : i64
    %5 = arith.shrui %4, %half : i64
    %6 = arith.remui %5, %hundred : i64
    %kept = arith.cmpi uge, %6, %sparsity : i64
    %value = arith.uitofp %kept : i1 to f64
    tensor.yield %value : f64
  } : tensor<?xf64>
  return %dense : tensor<?xf64>
}

func.func @measure(%sparsity: i64) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %taps = arith.constant 3 : index
  %length = arith.constant $length : index
  %count = arith.constant $count : index
  %repeats = arith.constant $repeats : index
  %all = arith.constant 0 : i64
  %nothing = arith.constant 0.0 : f64
  %long = arith.constant 1.0e9 : f64
  %f = func.call @thinned(%taps, %all) : (index, i64) -> tensor<?xf64>
  %dense = func.call @thinned(%length, %sparsity) : (index, i64) -> tensor<?xf64>
  %x = sparse_tensor.convert %dense : tensor<?xf64> to tensor<?xf64, #vector>
  %best, %checksum = scf.for %turn = %zero to %repeats step %one iter_args(%least = %long, %last = %nothing) -> (f64, f64) {
    %empty = bufferization.alloc_tensor(%count) : tensor<?xf64>
    %cleared = linalg.fill ins(%nothing : f64) outs(%empty : tensor<?xf64>) -> tensor<?xf64>
    %start = func.call @rtclock() : () -> f64
    %out = func.call @convolve(%x, %f, %cleared) : (tensor<?xf64, #vector>, tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    %end = func.call @rtclock() : () -> f64
    %sum = scf.for %p = %zero to %count step %one iter_args(%partial = %nothing) -> f64 {
      %element = tensor.extract %out[%p] : tensor<?xf64>
      %more = arith.addf %partial, %element : f64
      scf.yield %more : f64
    }
    bufferization.dealloc_tensor %out : tensor<?xf64>
    %seconds = arith.subf %end, %start : f64
    %shorter = arith.minimumf %least, %seconds : f64
    scf.yield %shorter, %sum : f64, f64
  }
  vector.print %best : f64
  %whole = arith.fptosi %checksum : f64 to i64
  vector.print %whole : i64
  return
}

func.func @main() {
$calls
  return
}
