// One tile of distance weights, relative to each row's running maximum.
// It includes no header, so that NVRTC compiles it with no CUDA toolkit installed.
// REAL is float for rows near the targets, and double for far ones, whose distances differ in their
// last digits only.

#ifdef __CUDACC__
__device__ unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

__device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

// A row's largest weight. Half precision then keeps all digits of weights 4e-9 times as large.
#define TOP_WEIGHT 16384.0f
// Below the peak that rows start with, so that a cell's own weight is always zero.
#define LEFT_OUT (REAL)(sizeof(REAL) == 8 ? -1e300 : -1e30)

__device__ REAL larger(REAL a, REAL b) { return a > b ? a : b; }

// A thread block takes ROWS rows, so that each target is read once for all of them.
__device__ void log_weights(
    const REAL* points, const REAL* targets, const long long* own, const int* rows,
    int column, long long first_column, int n_targets, int n_dimensions, int manhattan,
    REAL* logs
) {
    #pragma unroll
    for (int r = 0; r < ROWS; r++) logs[r] = 0;
    for (int d = 0; d < n_dimensions; d++) {
        const REAL target = targets[(long long)d * n_targets + column];
        #pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const REAL step = points[(long long)rows[r] * n_dimensions + d] - target;
            logs[r] -= manhattan ? larger(step, -step) : (REAL)0.5 * step * step;
        }
    }
    #pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (own[rows[r]] == first_column + column) logs[r] = LEFT_OUT;
    }
}

// Give every thread the maximum, or the sum, of all threads' values.
__device__ void combine(REAL* values, REAL (*shared)[THREADS], bool maximum) {
    #pragma unroll
    for (int r = 0; r < ROWS; r++) shared[r][threadIdx.x] = values[r];
    __syncthreads();
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        for (int r = 0; r < ROWS && threadIdx.x < stride; r++) {
            const REAL a = shared[r][threadIdx.x], b = shared[r][threadIdx.x + stride];
            shared[r][threadIdx.x] = maximum ? larger(a, b) : a + b;
        }
        __syncthreads();
    }
    #pragma unroll
    for (int r = 0; r < ROWS; r++) values[r] = shared[r][0];
    __syncthreads();
}

// points: rows x dimensions. targets: dimensions x targets. own: the target each row leaves out.
// Writes weights (rows x targets), raises peaks, and rescales totals and sums to the new peaks.
extern "C" __global__ void tile_weights(
    const REAL* points, const REAL* targets, const long long* own,
    REAL* peaks, double* totals, float* sums, void* weights,
    long long first_column, int n_rows, int n_targets, int n_dimensions, int n_genes,
    int manhattan, int half_precision
) {
    __shared__ REAL shared[ROWS][THREADS];
    const int first_row = blockIdx.x * ROWS;
    int rows[ROWS];
    REAL before[ROWS], peak[ROWS], total[ROWS], lost[ROWS], logs[ROWS];
    #pragma unroll
    for (int r = 0; r < ROWS; r++) {
        rows[r] = first_row + r < n_rows ? first_row + r : n_rows - 1;
        before[r] = peak[r] = peaks[rows[r]];
        total[r] = lost[r] = 0;
    }

    for (int column = threadIdx.x; column < n_targets; column += THREADS) {
        log_weights(points, targets, own, rows, column, first_column, n_targets, n_dimensions,
                    manhattan, logs);
        #pragma unroll
        for (int r = 0; r < ROWS; r++) peak[r] = larger(peak[r], logs[r]);
    }
    combine(peak, shared, true);

    for (int column = threadIdx.x; column < n_targets; column += THREADS) {
        log_weights(points, targets, own, rows, column, first_column, n_targets, n_dimensions,
                    manhattan, logs);
        #pragma unroll
        for (int r = 0; r < ROWS; r++) {
            if (first_row + r >= n_rows) continue;
            const long long place = (long long)rows[r] * n_targets + column;
            float weight = TOP_WEIGHT * expf((float)larger(logs[r] - peak[r], (REAL)-200));
            if (half_precision) {
                const unsigned short bits = to_half(weight);
                ((unsigned short*)weights)[place] = bits;
                // The rounded weight is the one that is summed, so that rows add up to one.
                weight = from_half(bits);
            } else {
                ((float*)weights)[place] = weight;
            }
            // Kahan's sum: beside the largest weight, small ones would vanish.
            const REAL term = weight - lost[r], sum = total[r] + term;
            lost[r] = (sum - total[r]) - term;
            total[r] = sum;
        }
    }
    combine(total, shared, false);

    #pragma unroll
    for (int r = 0; r < ROWS; r++) {
        if (first_row + r >= n_rows) continue;
        const float shrink = expf((float)larger(before[r] - peak[r], (REAL)-200));
        for (int gene = threadIdx.x; shrink < 1 && gene < n_genes; gene += THREADS) {
            sums[(long long)rows[r] * n_genes + gene] *= shrink;
        }
        if (threadIdx.x == 0) {
            totals[rows[r]] = totals[rows[r]] * shrink + total[r];
            peaks[rows[r]] = peak[r];
        }
    }
}
