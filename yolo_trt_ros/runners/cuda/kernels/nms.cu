// One block an image: sort the candidates, suppress, and report the survivors.

constexpr int MAX_NMS_THREADS = 512;
constexpr int SHARED_KEYS = 2048;

__device__ inline int row_of(u64 key) { return int(~u32(key)); }
__device__ inline bool is_strong(u64 key) { return key >> 63; }

// Bitonic, best first. `size` is a power of two.
__device__ void sort_keys(u64* keys, int size) {
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap; gap /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
        const int low = 2 * pair - (pair & (gap - 1));
        const u64 a = keys[low], b = keys[low + gap];
        if ((a < b) == ((low & run) == 0)) keys[low] = b, keys[low + gap] = a;
      }
      __syncthreads();
    }
  }
}

// `keys` has room up to the next power of two. Few are sorted in shared memory.
__device__ const u64* sorted_keys(u64* keys, int count, u64* shared_keys) {
  int size = 1;
  while (size < count) size *= 2;
  u64* sorted = size <= SHARED_KEYS ? shared_keys : keys;
  for (int i = threadIdx.x; i < size; i += blockDim.x) sorted[i] = i < count ? keys[i] : 0;
  __syncthreads();
  sort_keys(sorted, size);
  return sorted;
}

__device__ inline float3 covariance(const Candidate& c) {
  const float cos = cosf(c.angle), sin = sinf(c.angle);
  const float along = c.box.z * c.box.z / 12, across = c.box.w * c.box.w / 12;
  return make_float3(along * cos * cos + across * sin * sin, along * sin * sin + across * cos * cos,
                     (along - across) * cos * sin);
}

__device__ inline float probabilistic_iou(const Candidate& p, const Candidate& q) {
  const float3 s = covariance(p), t = covariance(q);
  const float a = s.x + t.x, b = s.y + t.y, c = s.z + t.z;
  const float dx = p.box.x - q.box.x, dy = p.box.y - q.box.y;
  const float determinant = fmaxf(a * b - c * c, 1e-7f);
  const float spread = fabsf(p.box.z * p.box.w) * fabsf(q.box.z * q.box.w) / 36;
  const float distance = (a * dy * dy + b * dx * dx - 2 * c * dx * dy) / (4 * determinant) +
                         logf(determinant / (spread + 1e-7f)) / 2;
  return 1 - sqrtf(1 - expf(-fmaxf(distance, 0)));
}

__device__ inline bool suppresses(const Candidate& better, const Candidate& other, float threshold) {
  const bool is_rival = CLASS_AGNOSTIC || better.class_id == other.class_id;
  if (ORIENTED) return is_rival && probabilistic_iou(better, other) > threshold;
  const float4 a = better.box, b = other.box;
  const float overlap = fmaxf(fminf(a.z, b.z) - fmaxf(a.x, b.x), 0) *
                        fmaxf(fminf(a.w, b.w) - fmaxf(a.y, b.y), 0);
  return is_rival & (overlap > threshold * ((b.z - b.x) * (b.w - b.y) + (a.z - a.x) * (a.w - a.y) - overlap));
}

// It has no branch and no early end, so that the reads overlap.
__device__ inline bool survives(const Candidate* better, int count, const Candidate& own, float threshold) {
  bool alive = true;
#pragma unroll 4
  for (int k = 0; k < count; ++k) alive &= !suppresses(better[k], own, threshold);
  return alive;
}

// Fills job.kept, a block's worth of candidates at a time. Every thread gets the same answer.
__device__ Report suppress(const Job& job, const u64* keys, int count) {
  constexpr bool GREEDY = NEEDS_NMS && !ORIENTED;
  __shared__ Candidate chunk[MAX_NMS_THREADS];
  __shared__ int2 counts[MAX_NMS_THREADS / WARP];  // what each warp keeps, and the strong among them
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, block = blockDim.x;
  const u32 lanes_before = (1u << lane) - 1;
  const float threshold = job.iou_threshold;
  int kept = 0, strong = 0;
  for (int start = 0; start < count; start += block) {
    const int mine = start + threadIdx.x;
    bool alive = mine < count;
    const u64 key = alive ? keys[mine] : 0;
    const Candidate own = alive ? job.candidates[row_of(key)] : Candidate{};
    for (int better = 0; NEEDS_NMS && ORIENTED && alive && better < mine; ++better)
      alive = !suppresses(job.candidates[row_of(keys[better])], own, threshold);
    for (int first = 0; GREEDY && first < kept; first += block) {
      const int size = min(kept - first, block);
      if (threadIdx.x < size) chunk[threadIdx.x] = job.kept[first + threadIdx.x];
      __syncthreads();
      alive = alive && survives(chunk, size, own, threshold);
      __syncthreads();
    }
    chunk[threadIdx.x] = own;
    __syncwarp();
    u32 rivals = 0;  // those of its own warp that would suppress it
    if (GREEDY && alive) {
#pragma unroll 4
      for (int k = 0; k < WARP; ++k) rivals |= u32(suppresses(chunk[warp * WARP + k], own, threshold)) << k;
    }
    rivals &= lanes_before;
    __syncwarp();
    // One warp after the other settles its 32, so that there is a barrier for each warp, not each box.
    for (int leader = 0; leader * WARP < min(count - start, block); ++leader) {
      if (warp == leader) {
        u32 word = __ballot_sync(WHOLE_WARP, alive), last = 0;
        while (word != last) last = word, word = __ballot_sync(WHOLE_WARP, alive && !(rivals & last));
        const u32 strong_word = __ballot_sync(WHOLE_WARP, is_strong(key));
        const int rank = __popc(word & lanes_before);
        if (word >> lane & 1) {
          chunk[warp * WARP + rank] = own;
          if (kept + rank < MAX_DETECTIONS) job.kept[kept + rank] = own;
        }
        if (lane == 0) counts[leader] = make_int2(__popc(word), __popc(word & strong_word));
      }
      __syncthreads();
      kept += counts[leader].x, strong += counts[leader].y;
      if (kept > MAX_DETECTIONS) return {MAX_DETECTIONS, min(strong, MAX_DETECTIONS), strong > MAX_DETECTIONS};
      if (GREEDY && warp > leader && alive) alive = survives(chunk + leader * WARP, counts[leader].x, own, threshold);
    }
    __syncthreads();
  }
  return {kept, strong};
}

// The prototype cell that a source pixel samples. `axis` is gain, offset, low, high.
__device__ inline float cell_at(const float* axis, int pixel) {
  return clamp(pixel * axis[0] + axis[1], axis[2], axis[3]);
}

// A record is the box, score, class, the mask's cells (left, top, columns, rows), then the extras.
__device__ inline float* record_at(const Job& job, int index) {
  return reinterpret_cast<float*>(job.report + 1) + index * RECORD_FLOATS;
}

__device__ void write_record(const Job& job, int index) {
  const Candidate kept = in_frame(job, job.kept[index]);
  const float4 box = ORIENTED ? job.kept[index].box : kept.box;
  job.kept[index] = kept;
  int4 cells = {};
  if (MASK_CHANNELS) {
    const int left = ceilf(box.x), top = ceilf(box.y), right = ceilf(box.z), bottom = ceilf(box.w);
    cells.x = cell_at(job.cells_x, left);
    cells.y = cell_at(job.cells_y, top);
    if (left < right && top < bottom) {
      cells.z = min(int(cell_at(job.cells_x, right - 1)) + 2, job.grid[0]) - cells.x;
      cells.w = min(int(cell_at(job.cells_y, bottom - 1)) + 2, job.grid[1]) - cells.y;
    }
    // first_logit holds the number of cells until place_logits runs.
    job.windows[index] = {left, top, right, bottom, cells.x, cells.y, cells.z, cells.z * cells.w};
  }
  float2* record = reinterpret_cast<float2*>(record_at(job, index));
  record[0] = make_float2(box.x, box.y);
  record[1] = make_float2(box.z, box.w);
  record[2] = make_float2(kept.score, kept.class_id);
  record[3] = make_float2(cells.x, cells.y);
  record[4] = make_float2(cells.z, cells.w);
}

// One warp packs the windows end to end.
__device__ void place_logits(const Job& job, int count) {
  int total = 0;
  for (int start = 0; start < count; start += WARP) {
    const int index = start + threadIdx.x;
    const int cells = index < count ? job.windows[index].first_logit : 0;
    int end = cells;
    for (int lanes = 1; lanes < WARP; lanes *= 2) {
      const int before = __shfl_up_sync(WHOLE_WARP, end, lanes);
      if (threadIdx.x >= lanes) end += before;
    }
    if (index < count) job.windows[index].first_logit = total + end - cells;
    total += __shfl_sync(WHOLE_WARP, end, WARP - 1);
  }
  // Without room nothing is painted. The host makes some, and runs the frame again.
  const bool fits = total <= job.logit_room;
  for (int index = threadIdx.x; index < count && !fits; index += WARP) job.windows[index] = {};
  if (threadIdx.x == 0) *job.counters = {{0, 0, 0}, 0, count, fits ? total : 0}, job.report->logits = total;
}

extern "C" __global__ void __launch_bounds__(MAX_NMS_THREADS) nms(const Job* __restrict__ jobs) {
  __shared__ u64 shared_keys[SHARED_KEYS];
  const Job& job = jobs[blockIdx.y];
  if (job.width == 0) return;
  const int count = job.counters->candidates;
  const Report report = suppress(job, sorted_keys(job.keys, count, shared_keys), count);
  __syncthreads();

  for (int index = threadIdx.x; index < report.count; index += blockDim.x) write_record(job, index);
  __syncthreads();
  if constexpr (EXTRA_COLUMNS > 0) {
    for (int i = threadIdx.x; i < job.wants_extras * report.count * EXTRA_COLUMNS; i += blockDim.x) {
      const int index = i / EXTRA_COLUMNS, column = i % EXTRA_COLUMNS;
      with_head_of(job.kept[index].row, [&](const Head head, int row) {
        const float value = extra_value(job, head, row, column);
        if (!is_finite(value)) job.report->non_finite = 1;
        if (MASK_CHANNELS) job.coefficients[i] = value;
        else record_at(job, index)[RECORD_EXTRAS + column] = value;
      });
    }
  }
  __syncthreads();
  if (threadIdx.x < WARP) place_logits(job, MASK_CHANNELS && job.logits ? report.strong_count : 0);
  if (threadIdx.x == 0) {
    job.report->count = report.count;
    job.report->strong_count = report.strong_count;
    job.report->truncated = report.truncated;
  }
}
