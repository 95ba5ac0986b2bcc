// The expected values follow from the formulas in the CUDA programming guide.
#include "check.cuh"

using Floats = std::vector<float>;

struct Source {
  int unused;
  cudaTextureObject_t texture;
};
template <class T>
__global__ void sample(Source source, const float2* at, T* to) {
  to[threadIdx.x] = tex2D<T>(source.texture, at[threadIdx.x].x, at[threadIdx.x].y);
}

template <class T>
cudaResourceDesc ArrayOf(const std::vector<T>& texels, cudaExtent extent, unsigned flags = 0) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  OK(cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags));
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr((void*)texels.data(), extent.width * sizeof(T), extent.width, extent.height);
  copy.dstArray = resource.res.array.array;
  copy.extent = make_cudaExtent(extent.width, extent.height, extent.depth + !extent.depth);
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
  return resource;
}

cudaTextureObject_t TextureOf(const cudaResourceDesc& resource, const cudaTextureDesc& sampling) {
  cudaTextureObject_t texture = 0;
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

template <class T>
std::vector<T> Sampled(const cudaResourceDesc& resource, const cudaTextureDesc& sampling, const std::vector<float2>& at) {
  T* to = Upload(std::vector<T>(at.size()));
  sample<<<1, at.size()>>>({0, TextureOf(resource, sampling)}, Upload(at), to);
  return Download(to, at.size());
}

void address_modes() {
  const cudaResourceDesc grid = ArrayOf(Ints{1, 2, 3, 4, 50, 60, 70, 80}, {4, 2});
  cudaTextureDesc sampling = {{cudaAddressModeWrap, cudaAddressModeBorder}};
  // Without normalized coordinates, wrapping is clamping.
  EXPECT(Sampled<int>(grid, sampling, {{2.9f, 1}, {-7, 0}, {4, 0}, {1, 2}}) == Ints{70, 1, 4, 0});
  sampling.normalizedCoords = 1;
  sampling.addressMode[1] = cudaAddressModeMirror;
  EXPECT(Sampled<int>(grid, sampling, {{1.3f, 0}, {-0.1f, 1.2f}, {0, -0.2f}, {0, 1.7f}}) == Ints{2, 80, 1, 1});
}

void filters_and_fractions() {
  cudaTextureDesc sampling = {{cudaAddressModeClamp, cudaAddressModeClamp}, cudaFilterModeLinear};
  const cudaResourceDesc grid = ArrayOf(Floats{0, 256, 512, 1024}, {2, 2});
  // The weight 0.1 has 8 bits, and so is 26 in 256.
  EXPECT(Sampled<float>(grid, sampling, {{0.5f, 0.5f}, {1, 1}, {0.6f, 0}, {9, 1}}) == Floats{0, 448, 26, 640});
  const cudaResourceDesc bytes = ArrayOf(std::vector<char2>{{127, -128}}, {1, 1});
  cudaTextureObject_t texture;
  EXPECT(cudaCreateTextureObject(&texture, &bytes, &sampling, nullptr) == cudaErrorInvalidFilterSetting);
  sampling.readMode = cudaReadModeNormalizedFloat;
  const float2 fractions = Sampled<float2>(bytes, sampling, {{0.5f, 0.5f}})[0];
  EXPECT(fractions.x == 1 && fractions.y == -1);
}

__global__ void other_shapes(cudaTextureObject_t linear, cudaTextureObject_t stack, cudaTextureObject_t cube, int* to) {
  const int found[] = {tex1Dfetch<unsigned short>(linear, 1), tex1Dfetch<unsigned short>(linear, 2),
                       tex3D<int>(stack, 1, 0, 2),            tex2DLayered<int>(stack, 0, 1, 9),
                       tex2Dgather<int4>(stack, 1, 1).x,      texCubemap<int>(cube, -2, 1, 1),
                       texCubemap<int>(cube, 1, 2, -1),       texCubemap<int>(cube, 1, -1, -2)};
  to[threadIdx.x] = found[threadIdx.x];
}

void lines_volumes_and_cubes() {
  cudaResourceDesc line = {cudaResourceTypeLinear};
  line.res.linear = {Upload(std::vector<unsigned short>{7, 8, 65535, 9}) + 1, cudaCreateChannelDesc<unsigned short>(), 4};
  int* to = Upload(Ints(8));
  other_shapes<<<1, 8>>>(TextureOf(line, {}), TextureOf(ArrayOf(Counting(12), {2, 2, 3}), {}),
                         TextureOf(ArrayOf(Counting(24), {2, 2, 6}, cudaArrayCubemap), {}), to);
  EXPECT(Download(to, 8) == Ints{65535, 0, 9, 10, 2, 5, 9, 22});
}

__global__ void shift_rows(cudaSurfaceObject_t surface) {
  const int value = surf2Dread<int>(surface, 4 * threadIdx.x + 4, 0, cudaBoundaryModeClamp);
  surf2Dwrite(value + surf2Dread<int>(surface, -4, 0, cudaBoundaryModeZero), surface, 4 * threadIdx.x, 1);
}

void surfaces() {
  const cudaResourceDesc grid = ArrayOf(Ints{5, 6, 7, 0, 0, 0}, {3, 2}, cudaArraySurfaceLoadStore);
  cudaSurfaceObject_t surface;
  OK(cudaCreateSurfaceObject(&surface, &grid));
  shift_rows<<<1, 3>>>(surface);
  Ints row(3);
  OK(cudaMemcpy2DFromArray(row.data(), 12, grid.res.array.array, 0, 1, 12, 1, cudaMemcpyDeviceToHost));
  EXPECT(row == Ints{6, 7, 7});
  // The fourth thread writes outside it.
  shift_rows<<<1, 4>>>(surface);
  EXPECT(cudaDeviceSynchronize() != cudaSuccess);
}

int main() {
  RUN(address_modes);
  RUN(filters_and_fractions);
  RUN(lines_volumes_and_cubes);
  RUN(surfaces);
}
