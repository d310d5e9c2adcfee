// A YOLO layer as a TensorRT 8 or 10 plugin. One raw head, [1, 3 * (5 + classes), rows, columns],
// becomes a flat list of left, top, width, height (in 0..1), objectness, class and class score.

#include <NvInferRuntime.h>

#include <cstring>

using namespace nvinfer1;

constexpr char NAME[] = "ExampleYoloLayer", VERSION[] = "1";
constexpr int ANCHORS = 3, VALUES = 7;

struct Anchors {
  float sizes[2 * ANCHORS];  // as shares of the picture
};

__device__ float sigmoid(float value) { return 1 / (1 + expf(-value)); }

__global__ void decode(const float* head, float* list, Anchors anchors, int channels, int rows, int columns) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x, cells = rows * columns;
  if (index >= ANCHORS * cells) return;
  const int anchor = index / cells, cell = index % cells;
  auto raw = [&](int channel) { return head[(anchor * channels + channel) * cells + cell]; };
  int best = 5;
  for (int channel = 6; channel < channels; ++channel) best = raw(channel) > raw(best) ? channel : best;
  float* row = list + VALUES * index;
  row[2] = expf(raw(2)) * anchors.sizes[2 * anchor];
  row[3] = expf(raw(3)) * anchors.sizes[2 * anchor + 1];
  row[0] = (cell % columns + sigmoid(raw(0))) / columns - row[2] / 2;
  row[1] = (cell / columns + sigmoid(raw(1))) / rows - row[3] / 2;
  row[4] = sigmoid(raw(4));
  row[5] = best - 5;
  row[6] = sigmoid(raw(best));
}

class YoloLayer : public IPluginV2DynamicExt {
 public:
  explicit YoloLayer(const void* anchors) { std::memcpy(&anchors_, anchors, sizeof anchors_); }

  DimsExprs getOutputDimensions(int, const DimsExprs* inputs, int, IExprBuilder& make) noexcept override {
    const auto* cells = make.operation(DimensionOperation::kPROD, *inputs[0].d[2], *inputs[0].d[3]);
    const auto* length = make.operation(DimensionOperation::kPROD, *cells, *make.constant(ANCHORS * VALUES));
    DimsExprs shape = inputs[0];
    shape.d[1] = length;
    shape.d[2] = shape.d[3] = make.constant(1);
    return shape;
  }

  int enqueue(const PluginTensorDesc* described, const PluginTensorDesc*, const void* const* inputs,
              void* const* outputs, void*, cudaStream_t stream) noexcept override {
    const auto& shape = described[0].dims.d;
    decode<<<(ANCHORS * shape[2] * shape[3] + 255) / 256, 256, 0, stream>>>(
        static_cast<const float*>(inputs[0]), static_cast<float*>(outputs[0]), anchors_, shape[1] / ANCHORS, shape[2], shape[3]);
    return cudaGetLastError();
  }

  bool supportsFormatCombination(int index, const PluginTensorDesc* tensors, int, int) noexcept override {
    return tensors[index].type == DataType::kFLOAT && tensors[index].format == TensorFormat::kLINEAR;
  }

  IPluginV2DynamicExt* clone() const noexcept override { return new YoloLayer(*this); }
  void configurePlugin(const DynamicPluginTensorDesc*, int, const DynamicPluginTensorDesc*, int) noexcept override {}
  size_t getWorkspaceSize(const PluginTensorDesc*, int, const PluginTensorDesc*, int) const noexcept override { return 0; }
  DataType getOutputDataType(int, const DataType*, int) const noexcept override { return DataType::kFLOAT; }
  const char* getPluginType() const noexcept override { return NAME; }
  const char* getPluginVersion() const noexcept override { return VERSION; }
  int getNbOutputs() const noexcept override { return 1; }
  int initialize() noexcept override { return 0; }
  void terminate() noexcept override {}
  size_t getSerializationSize() const noexcept override { return sizeof anchors_; }
  void serialize(void* buffer) const noexcept override { std::memcpy(buffer, &anchors_, sizeof anchors_); }
  void destroy() noexcept override { delete this; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }

 private:
  Anchors anchors_;
};

class YoloLayerCreator : public IPluginCreator {
 public:
  const char* getPluginName() const noexcept override { return NAME; }
  const char* getPluginVersion() const noexcept override { return VERSION; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &fields_; }
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) noexcept override {
    return new YoloLayer(given->fields[0].data);
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t) noexcept override { return new YoloLayer(data); }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }

 private:
  PluginField anchors_{"anchors", nullptr, PluginFieldType::kFLOAT32, 2 * ANCHORS};
  PluginFieldCollection fields_{1, &anchors_};
};

REGISTER_TENSORRT_PLUGIN(YoloLayerCreator);
