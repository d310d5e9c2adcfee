// One block a frame: which detections of its views are one object. runners/cpu/merge.py has the
// rules. The frame's own job comes first, and its views' follow.

__device__ inline float4 common(float4 a, float4 b) {
  return make_float4(fmaxf(a.x, b.x), fmaxf(a.y, b.y), fminf(a.z, b.z), fminf(a.w, b.w));
}

__device__ inline float area(float4 box) { return fmaxf(box.z - box.x, 0) * fmaxf(box.w - box.y, 0); }

__device__ inline float agreement(const Piece& one, const Piece& other) {
  if (one.view == other.view || area(common(one.hull, other.hull)) == 0) return 0;
  if (ORIENTED && !one.is_cut && !other.is_cut) return probabilistic_iou(one.found, other.found);
  const float4 shared = common(one.region, other.region);
  const float4 ours = common(one.hull, shared), theirs = common(other.hull, shared);
  const float overlap = area(common(ours, theirs));
  return overlap / fmaxf(area(ours) + area(theirs) - overlap, 1e-9f);
}

__device__ inline u64 key_of(bool strong, float score, int index) {
  return u64(strong) << 63 | u64(__float_as_uint(score)) << 32 | u32(~index);
}

// Lays all views' detections end to end, and returns their number.
__device__ int gather(const Job& frame, const Job* views) {
  __shared__ int counts[MAX_VIEWS], strong_counts[MAX_VIEWS];
  for (int view = threadIdx.x; view < frame.view_count; view += blockDim.x)
    counts[view] = views[view].report->count, strong_counts[view] = views[view].report->strong_count;
  __syncthreads();
  int total = 0;
  for (int view = 0; view < frame.view_count; total += counts[view++]) {
    const Job& job = views[view];
    for (int row = threadIdx.x; row < counts[view]; row += blockDim.x) {
      const Candidate found = job.kept[row];
      const float4 hull = hull_of(job, found);
      const float4 region = make_float4(job.region[0], job.region[1], job.region[2], job.region[3]);
      const bool cut = is_cut(job, hull), strong = row < strong_counts[view];
      frame.pieces[total + row] = {found, hull, region, view, row, cut, strong, strong || !cut};
      frame.keys[total + row] = key_of(strong, cut ? CUT_WEIGHT * found.score : found.score, total + row);
    }
  }
  __syncthreads();
  return total;
}

__device__ inline bool is_alike(const Piece& leader, const Piece& other) {
  return CLASS_AGNOSTIC || leader.found.class_id == other.found.class_id;
}

// A bit for each side on which the box reaches past the limits.
__device__ inline int past(float4 box, const float* limits) {
  return (box.x < limits[0]) | (box.y < limits[1]) << 1 | (box.z > limits[2]) << 2 | (box.w > limits[3]) << 3;
}

__device__ void drop_slivers(const Job& frame, const Job* views, int count) {
  for (int mine = threadIdx.x; mine < count; mine += blockDim.x) {
    Piece& one = frame.pieces[mine];
    if (!(one.is_cut && one.is_strong)) continue;
    const Job& view = views[one.view];
    int covered = 0, confirmed = 0;
    for (int i = 0; i < count; ++i) {
      const Piece& other = frame.pieces[i];
      const float overlap = area(common(other.hull, one.hull));
      if (!other.is_strong || overlap == 0) continue;
      const int goes_on = past(other.hull, view.region);
      if (overlap > SLIVER_ON * area(one.hull) && area(other.hull) > area(one.hull)) covered |= goes_on;
      if (is_alike(one, other) && agreement(one, other) > AGREEING) confirmed |= goes_on;
    }
    if (covered & ~confirmed & past(one.hull, view.uncut)) one.is_free = false;
  }
  __syncthreads();
}

// An upright object's whole box is kept in its leader's `found`.
__device__ bool repeats_an_object(const Job& frame, int objects, const Piece& leader, float4 box) {
  bool repeats = false;
  for (int i = threadIdx.x; i < objects && !ORIENTED; i += blockDim.x) {
    const Piece& other = frame.pieces[frame.members[frame.objects[i].first]];
    const float overlap = area(common(other.found.box, box));
    repeats |= is_alike(leader, other) && overlap > frame.iou_threshold * (area(other.found.box) + area(box) - overlap);
  }
  return __syncthreads_or(repeats);
}

// Lists the leader and all that completes it from members[first] on, and returns the list's end.
__device__ int complete(const Job& frame, int count, int leader, int first) {
  __shared__ int shared_end;
  Piece* pieces = frame.pieces;
  __syncthreads();
  if (threadIdx.x == 0) frame.members[first] = leader, pieces[leader].is_free = false, shared_end = first + 1;
  __syncthreads();
  int end = first + 1;
  for (int next = first; next < end; ++next) {
    const Piece& member = pieces[frame.members[next]];
    if (!member.is_cut) continue;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      Piece& other = pieces[i];
      if (other.is_free && other.is_strong && other.found.score >= LEAST_SCORE * pieces[leader].found.score &&
          agreement(member, other) > (is_alike(pieces[leader], other) ? AGREEING : SAME_OBJECT))
        other.is_free = false, frame.members[atomicAdd(&shared_end, 1)] = i;
    }
    __syncthreads();
    end = shared_end;
    __syncthreads();
  }
  return end;
}

__device__ void drop_duplicates(const Job& frame, int count, int first, int end, float4 box) {
  const Piece& leader = frame.pieces[frame.members[first]];
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    Piece& other = frame.pieces[i];
    if (!other.is_free) continue;
    const bool alike = is_alike(leader, other);
    bool drops = alike && other.is_cut && area(common(other.hull, box)) > WITHIN * area(other.hull);
    for (int next = first; next < end; ++next) {
      const Piece& member = frame.pieces[frame.members[next]];
      const float enough = member.is_cut || other.is_cut ? AGREEING : frame.iou_threshold;
      drops |= agreement(member, other) > (alike ? enough : SAME_OBJECT);
    }
    if (drops) other.is_free = false;
  }
  __syncthreads();
}

// Writes the members in the order of their objects' scores: to the host, and for painting.
__device__ void report_objects(const Job& frame, const Job* views, int count) {
  int3* listed = reinterpret_cast<int3*>(frame.report + 1);
  for (int mine = threadIdx.x; mine < count; mine += blockDim.x) {
    const Object object = frame.objects[mine];
    int rank = 0, place = 0;
    for (int other = 0; other < count; ++other)
      if (frame.objects[other].key > object.key) rank += 1, place += frame.objects[other].size;
    for (int k = 0; k < object.size; ++k) {
      const Piece& piece = frame.pieces[frame.members[object.first + k]];
      listed[place + k] = make_int3(rank, piece.view, piece.row);
      if (!(MASK_CHANNELS && frame.labels && piece.is_strong)) continue;
      frame.windows[place + k] = views[piece.view].windows[piece.row];
      frame.owners[place + k] = make_int2(piece.view, rank + 1);
    }
  }
}

extern "C" __global__ void __launch_bounds__(MAX_NMS_THREADS) merge(const Job* __restrict__ jobs) {
  __shared__ u64 shared_keys[SHARED_KEYS];
  const Job& frame = jobs[0];
  const int count = gather(frame, jobs + 1);
  drop_slivers(frame, jobs + 1, count);
  const u64* keys = sorted_keys(frame.keys, count, shared_keys);
  int objects = 0, listed = 0, painted = 0, truncated = 0;
  for (int rank = 0; rank < count; ++rank) {
    const int leader = row_of(keys[rank]);
    if (!frame.pieces[leader].is_free) continue;
    const int end = complete(frame, count, leader, listed);
    float4 box = frame.pieces[leader].hull;
    float score = 0;
    for (int next = listed; next < end; ++next) {
      const Piece& member = frame.pieces[frame.members[next]];
      box = make_float4(fminf(box.x, member.hull.x), fminf(box.y, member.hull.y),
                        fmaxf(box.z, member.hull.z), fmaxf(box.w, member.hull.w));
      score = fmaxf(score, member.found.score);
    }
    drop_duplicates(frame, count, listed, end, box);
    if (is_hidden(frame, box) || repeats_an_object(frame, objects, frame.pieces[leader], box)) continue;
    if (threadIdx.x == 0 && !ORIENTED) frame.pieces[leader].found.box = box;
    const bool strong = is_strong(keys[rank]);
    if (objects == MAX_DETECTIONS) {
      truncated = strong;
      break;
    }
    if (threadIdx.x == 0) frame.objects[objects] = {key_of(strong, score, objects), listed, end - listed};
    objects += 1, listed = end;
    if (strong) painted = end;
  }
  __syncthreads();
  report_objects(frame, jobs + 1, objects);
  if (threadIdx.x == 0) {
    frame.counters->masks = painted;
    frame.report->count = listed;
    frame.report->truncated = truncated;
  }
}
