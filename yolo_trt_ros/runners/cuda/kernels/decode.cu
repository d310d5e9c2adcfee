// One thread a row: rows that score above their class's floor become candidates.

__device__ inline float read(const Job& job, const Field field, int row, int column = 0) {
  return load(job, field.tensor, field.offset + row * field.row_step + column * field.column_step);
}

__device__ inline float sigmoid(float logit) { return 1.0f / (1.0f + expf(-logit)); }

// Calls `visit(head, row within it)`, with the head a compile-time constant.
template <int H = 0, class Visit>
__device__ __forceinline__ void with_head_of(int row, Visit visit) {
  if constexpr (H < HEAD_COUNT) {
    constexpr Head head = head_at(H);
    if (row < head.first_row + head.rows) visit(head, row - head.first_row);
    else with_head_of<H + 1>(row, visit);
  }
}

__device__ __forceinline__ float4 decode_box(const Head head, float4 raw, int row) {
  float x = raw.x * head.scale_x, y = raw.y * head.scale_y;
  float w = raw.z * head.scale_x, h = raw.w * head.scale_y;
  if (head.grid_columns) {
    if (head.logits) x = sigmoid(x), y = sigmoid(y);
    if (head.logits && head.squared_size) w = sigmoid(w), h = sigmoid(h);
    const float shift = (head.xy_scale - 1) / 2;
    x = (x * head.xy_scale - shift + row % head.grid_columns) * head.stride_x;
    y = (y * head.xy_scale - shift + row / head.grid_columns) * head.stride_y;
    w = (head.squared_size ? 4 * w * w : expf(w)) * head.anchor_x;
    h = (head.squared_size ? 4 * h * h : expf(h)) * head.anchor_y;
  }
  if (head.box_format == CORNERS || ORIENTED) return make_float4(x, y, w, h);
  if (head.box_format == TOP_LEFT) return make_float4(x, y, x + w, y + h);
  return make_float4(x - w / 2, y - h / 2, x + w / 2, y + h / 2);
}

__device__ inline bool is_finite(float4 v) {
  return is_finite(v.x) && is_finite(v.y) && is_finite(v.z) && is_finite(v.w);
}

// Returns false if a value that decides the result is not finite.
__device__ __forceinline__ bool decode_row(const Job& job, const Head head, int row) {
  if (head.valid_rows.present() && !(row < read(job, head.valid_rows, 0))) return true;
  if (head.image_index.present() &&
      (row >= job.variable_rows || read(job, head.image_index, row) != float(blockIdx.y)))
    return true;
  float objectness = 1;
  if (head.objectness.present()) {
    objectness = read(job, head.objectness, row);
    if (!is_finite(objectness)) return false;
    if (head.logits) objectness = sigmoid(objectness);
    if (objectness <= job.lowest_floor) return true;
  }
  float best = -3.4028234e38f;
  int class_id = 0;
  bool finite = true;
#pragma unroll 16
  for (int column = 0; column < head.score_columns; ++column) {
    const float value = read(job, head.scores, row, column);
    finite &= is_finite(value);
    if (value > best) best = value, class_id = column;
  }
  if (!finite) return false;
  const float score = (head.logits ? sigmoid(best) : best) * objectness;
  if (score <= job.lowest_floor) return true;
  if (head.class_id.present()) {
    const float value = read(job, head.class_id, row);
    if (!is_finite(value)) return false;
    class_id = __float2int_rn(value);
  }
  const int threshold = min(class_id, CLASS_COUNT);
  if (class_id < 0 || score <= job.floors[threshold]) return true;

  const float4 raw = make_float4(read(job, head.box, row, 0), read(job, head.box, row, 1),
                                 read(job, head.box, row, 2), read(job, head.box, row, 3));
  const float4 box = decode_box(head, raw, row);
  if (!is_finite(raw) || !is_finite(box)) return false;
  const int id = head.first_row + row;
  job.candidates[id] = {box, score, ORIENTED ? read(job, head.extras, row) : 0.0f, class_id, id};
  // Keys are unique, so sorting them undoes the arbitrary order of the atomic counter.
  const u64 strong = score > job.thresholds[threshold];
  job.keys[atomicAdd(&job.counters->candidates, 1)] =
      strong << 63 | u64(__float_as_uint(score)) << 32 | u32(~id);
  return true;
}

extern "C" __global__ void decode(const Job* __restrict__ jobs) {
  const Job& job = jobs[blockIdx.y];
  if (job.width == 0) return;
  with_head_of(blockIdx.x * blockDim.x + threadIdx.x, [&](const Head head, int row) {
    if (!decode_row(job, head, row)) job.report->non_finite = 1;
  });
}
