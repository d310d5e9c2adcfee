// One thread a row: rows that score above their class's floor become candidates.

__device__ inline float read(const Job& job, const Field field, int row, int column = 0) {
  return load(job, field.tensor, field.offset + row * field.row_step + column * field.column_step);
}

// Calls `visit(column, value)` for each of a row's first columns.
template <class Visit>
__device__ __forceinline__ void read_row(const Job& job, const Field field, int row, int columns, Visit visit) {
  struct alignas(16) Eight { Half values[8]; };
  const int eights = field.in_eights ? columns / 8 : 0;
#pragma unroll 5
  for (int i = 0; i < eights; ++i) {
    const Eight eight = static_cast<const Eight*>(job.outputs[field.tensor])[field.offset / 8 + row * (field.row_step / 8) + i];
#pragma unroll
    for (int k = 0; k < 8; ++k) visit(8 * i + k, float(eight.values[k]));
  }
#pragma unroll 16
  for (int column = 8 * eights; column < columns; ++column) visit(column, read(job, field, row, column));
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

// One of a box's four values. Of several bins, that is the mean bin under their softmax.
__device__ __forceinline__ float box_value(const Job& job, const Head head, int row, int side) {
  if (head.bins == 1) return read(job, head.box, row, side);
  float peak = -3.4028234e38f, total = 0, weighted = 0;
  for (int bin = 0; bin < head.bins; ++bin)
    peak = fmaxf(peak, read(job, head.box, row, side * head.bins + bin));
  for (int bin = 0; bin < head.bins; ++bin) {
    const float weight = expf(read(job, head.box, row, side * head.bins + bin) - peak);
    total += weight, weighted += weight * bin;
  }
  return weighted / total;
}

// A mask coefficient, an angle, or one value of a keypoint.
__device__ __forceinline__ float extra_value(const Job& job, const Head head, int row, int column) {
  const float value = read(job, head.extras, row, column);
  if constexpr (KEYPOINT_VALUES > 0) {
    if (head.grid_columns) {
      const float shift = (head.xy_scale - 1) / 2;
      const int axis = column % KEYPOINT_VALUES;
      if (head.keypoints_by_anchor)
        return axis ? value * head.anchor_y + row / head.grid_columns * head.stride_y
                    : value * head.anchor_x + row % head.grid_columns * head.stride_x;
      if (axis == 0) return (2 * value - shift + row % head.grid_columns) * head.stride_x;
      if (axis == 1) return (2 * value - shift + row / head.grid_columns) * head.stride_y;
      return sigmoid(value);
    }
  }
  return value;
}

__device__ __forceinline__ float class_probability(const Job& job, const Head head, int row, float best) {
  if (head.softmax_columns) {
    float total = 0;
    for (int column = 0; column < head.softmax_columns; ++column)
      total += expf(read(job, head.scores, row, column) - best);
    return 1 / total;
  }
  const float probability = head.logits ? sigmoid(best) : best;
  return head.objectness_power ? powf(probability, 1 - head.objectness_power) : probability;
}

__device__ __forceinline__ float4 decode_box(const Head head, float4 raw, int row) {
  if (head.box_format == CORNERS_YX)
    return make_float4(raw.y * head.scale_x, raw.x * head.scale_y, raw.w * head.scale_x, raw.z * head.scale_y);
  float x = raw.x * head.scale_x, y = raw.y * head.scale_y;
  float w = raw.z * head.scale_x, h = raw.w * head.scale_y;
  if (head.grid_columns && head.coding == DISTANCES) {
    x = row % head.grid_columns + head.origin, y = row / head.grid_columns + head.origin;
    const float4 box = make_float4((x - raw.x) * head.stride_x, (y - raw.y) * head.stride_y,
                                   (x + raw.z) * head.stride_x, (y + raw.w) * head.stride_y);
    if (!head.clips) return box;
    const float width = INPUT_WIDTH, height = INPUT_HEIGHT;
    return make_float4(clamp(box.x, 0.0f, width), clamp(box.y, 0.0f, height),
                       clamp(box.z, 0.0f, width), clamp(box.w, 0.0f, height));
  }
  if (head.grid_columns && head.coding == TANH) {
    x = (tanhf(x) + row % head.grid_columns) * head.stride_x;
    y = (tanhf(y) + row / head.grid_columns) * head.stride_y;
    w = sigmoid(w) * head.anchor_x, h = sigmoid(h) * head.anchor_y;
  } else if (head.grid_columns) {
    if (head.logits) x = sigmoid(x), y = sigmoid(y);
    if (head.logits && head.coding == SQUARED) w = sigmoid(w), h = sigmoid(h);
    const float shift = (head.xy_scale - 1) / 2;
    x = (x * head.xy_scale - shift + row % head.grid_columns) * head.stride_x;
    y = (y * head.xy_scale - shift + row / head.grid_columns) * head.stride_y;
    w = (head.coding == SQUARED ? 4 * w * w : expf(w)) * head.anchor_x;
    h = (head.coding == SQUARED ? 4 * h * h : expf(h)) * head.anchor_y;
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
    if (head.objectness_power) objectness = powf(objectness, head.objectness_power);
    if (objectness <= job.lowest_floor) return true;
  }
  float best = -3.4028234e38f;
  int class_id = 0;
  bool finite = true;
  read_row(job, head.scores, row, head.score_columns, [&](int column, float value) {
    finite &= is_finite(value);
    if (value > best) best = value, class_id = column;
  });
  if (!finite) return false;
  const float score = class_probability(job, head, row, best) * objectness;
  if ((head.softmax_columns || head.objectness_power) && !is_finite(score)) return false;
  if (score <= job.lowest_floor) return true;
  if (head.class_id.present()) {
    const float value = read(job, head.class_id, row);
    if (!is_finite(value)) return false;
    class_id = __float2int_rn(value);
  }
  if (head.rows_per_box > 1) class_id = row % head.rows_per_box;
  const int threshold = min(class_id, CLASS_COUNT);
  if (class_id < 0 || score <= job.floors[threshold]) return true;

  const int box_row = row / head.rows_per_box;
  const float4 raw = make_float4(box_value(job, head, box_row, 0), box_value(job, head, box_row, 1),
                                 box_value(job, head, box_row, 2), box_value(job, head, box_row, 3));
  const float4 box = decode_box(head, raw, row);
  if (!is_finite(raw) || !is_finite(box)) return false;
  const int id = head.first_row + row;
  const Candidate found = {box, score, ORIENTED ? read(job, head.extras, row) : 0.0f, class_id, id};
  if (job.ignored || job.is_one_of_several) {
    const float4 hull = hull_of(job, in_frame(job, found));
    // What a seam cuts off is judged once it is whole.
    if (is_left_to_others(job, hull) || (!is_cut(job, hull) && is_hidden(job, hull))) return true;
  }
  job.candidates[id] = found;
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
