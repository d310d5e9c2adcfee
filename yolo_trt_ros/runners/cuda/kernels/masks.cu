// Logits are computed only in the cells under each box, then upsampled into one label image.

constexpr int STRIP_HEIGHT = 16;
constexpr float HALF_MAX = 65504.0f;

extern "C" __global__ void mask_logits(const Job* __restrict__ jobs) {
  const Job& job = jobs[blockIdx.y];
  if (!job.logits) return;
  const Window* __restrict__ windows = job.windows;
  const int count = job.counters->masks, total = job.counters->logits;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
    int index = 0;  // the last window that starts at or before i
    for (int end = count; end - index > 1;) {
      const int middle = (index + end) / 2;
      if (windows[middle].first_logit <= i) index = middle;
      else end = middle;
    }
    const Window window = windows[index];
    const int within = i - window.first_logit;
    const int cell = job.first_cell + (window.cell_top + within / window.cell_columns) * job.cell_steps[1] +
                     (window.cell_left + within % window.cell_columns) * job.cell_steps[0];
    const float* __restrict__ coefficients = job.coefficients + index * MASK_CHANNELS;
    float logit = 0;
    read_row(job, prototypes(), cell, MASK_CHANNELS,
             [&](int channel, float value) { logit = fmaf(coefficients[channel], value, logit); });
    if (!is_finite(logit)) job.report->non_finite = 1;
    job.logits[i] = Half(clamp(logit, -HALF_MAX, HALF_MAX));
  }
}

// Which of the `unclaimed` pixels of a thread's column, a bit each, lie inside this mask. They share
// few cells, so each row of cells is interpolated once.
__device__ __forceinline__ u32 claim(const Job& job, const Window& window, int x, int top, u32 unclaimed) {
  const auto rows_above = [&](int y) { return (1u << clamp(y - top, 0, STRIP_HEIGHT)) - 1; };
  unclaimed &= rows_above(window.bottom) & ~rows_above(window.top);
  if (!unclaimed || x < window.left || x >= window.right) return 0;
  const float cell_x = cell_at(job.cells_x, x), weight = cell_x - int(cell_x);
  const int first = int(cell_x) - window.cell_left, second = min(first + 1, window.cell_columns - 1);
  const float cells_y[] = {job.cells_y[0], job.cells_y[1], job.cells_y[2], job.cells_y[3]};
  u32 inside = 0;
  for (int k = __ffs(unclaimed) - 1; unclaimed >> k;) {
    const int row = cell_at(cells_y, top + k);
    const Half* upper = job.logits + window.first_logit + (row - window.cell_top) * window.cell_columns;
    const Half* lower = row + 1 < job.grid[1] ? upper + window.cell_columns : upper;
    const float a = float(upper[first]), b = float(upper[second]);
    const float c = float(lower[first]), d = float(lower[second]);
    const float above = a + (b - a) * weight, below = c + (d - c) * weight;
    for (float down; k < STRIP_HEIGHT && (down = cell_at(cells_y, top + k) - row) < 1; ++k)
      inside |= u32(above > (above - below) * down) << k;
  }
  return inside & unclaimed;
}

// Each warp takes strips, a column for each thread, and looks only at the masks whose boxes touch
// its strip. With tiles, each window is on the grid of its own view, whose job follows the frame's.
template <bool TILED>
__device__ __forceinline__ void paint(const Job& job) {
  if (!job.labels) return;
  const Window* __restrict__ windows = job.windows;
  const int width = job.width, height = job.height, count = job.counters->masks;
  const int across = (width + WARP - 1) / WARP;
  const int strips = across * ((height + STRIP_HEIGHT - 1) / STRIP_HEIGHT);
  const int lane = threadIdx.x % WARP, warps = gridDim.x * blockDim.x / WARP;
  // Neighbouring strips go to different blocks, since objects come in crowds.
  for (int strip = threadIdx.x / WARP * gridDim.x + blockIdx.x; strip < strips; strip += warps) {
    const int left = strip % across * WARP, top = strip / across * STRIP_HEIGHT, x = left + lane;
    u32 labels[STRIP_HEIGHT] = {}, unclaimed = (1u << STRIP_HEIGHT) - 1;
    for (int start = 0; start < count && __any_sync(WHOLE_WARP, unclaimed); start += WARP) {
      bool touches = false;
      if (start + lane < count) {
        const int4 box = *reinterpret_cast<const int4*>(&windows[start + lane]);
        touches = box.x < left + WARP && box.z > left && box.y < top + STRIP_HEIGHT && box.w > top;
      }
      for (u32 todo = __ballot_sync(WHOLE_WARP, touches); todo; todo &= todo - 1) {
        const int index = start + __ffs(todo) - 1;
        const Window window = windows[index];
        const int2 owner = TILED ? job.owners[index] : make_int2(-1, index + 1);
        const u32 claimed = claim((&job)[1 + owner.x], window, x, top, unclaimed);
        if (!claimed) continue;
        unclaimed &= ~claimed;
#pragma unroll
        for (int k = 0; k < STRIP_HEIGHT; ++k)
          if (claimed >> k & 1) labels[k] = owner.y;
      }
    }
    u16* __restrict__ out = job.labels + top * width + x;
#pragma unroll
    for (int k = 0; k < STRIP_HEIGHT; ++k)
      if (x < width && top + k < height) out[k * width] = labels[k];
  }
}

extern "C" __global__ void paint_labels(const Job* __restrict__ jobs) { paint<false>(jobs[blockIdx.y]); }
extern "C" __global__ void paint_tiles(const Job* __restrict__ jobs) { paint<true>(jobs[0]); }
