// The kernels of image_pipeline.py. Each has a work-item for each pixel of a band.

int at(int right, int down) {
  const int width = get_global_size(0), rows = get_global_size(1);
  return clamp((int)get_global_id(1) + down, 0, rows - 1) * width +
         clamp((int)get_global_id(0) + right, 0, width - 1);
}

// How long the pixel's point stays near the origin under z -> z * z + c, as a logarithm.
__kernel void escape(int top, int height, __global float* depth) {
  const float scale = 1.9f / height;
  float x = ((int)get_global_id(0) - 0.5f * get_global_size(0)) * scale;
  float y = (top + (int)get_global_id(1) - 0.5f * height) * scale;
  int steps = 0;
  for (; steps < 600 && x * x + y * y < 256.0f; ++steps) {
    const float next = x * x - y * y - 0.7269f;
    y = 2.0f * x * y + 0.1889f;
    x = next;
  }
  const float fraction = steps < 600 ? log2(0.5f * log2(x * x + y * y)) : 0.0f;
  depth[at(0, 0)] = log(steps + 3.0f - fraction);
}

__kernel void blur(__global const float* depth, __global float* smooth) {
  float sum = 0.0f;
  for (int down = -1; down <= 1; ++down) {
    for (int right = -1; right <= 1; ++right) {
      sum += depth[at(right, down)] * (2 - down * down) * (2 - right * right);
    }
  }
  smooth[at(0, 0)] = sum / 16.0f;
}

// Takes the depth for a height, lit from the upper left.
__kernel void light(__global const float* smooth, __global float* lit) {
  const float steepness = 0.004f * get_global_size(0);
  const float across = steepness * (smooth[at(1, 0)] - smooth[at(-1, 0)]);
  const float down = steepness * (smooth[at(0, 1)] - smooth[at(0, -1)]);
  lit[at(0, 0)] = fmax(0.0f, 0.5f * (across + down) + 0.7f) * rsqrt(across * across + down * down + 1.0f);
}

__kernel void paint(__global const float* smooth, __global const float* lit, __global uchar* pixels) {
  const int i = at(0, 0);
  const float shade = (0.35f + 0.85f * lit[i]) * fmin(1.0f, 0.3f * smooth[i]);
  for (int channel = 0; channel < 3; ++channel) {
    const float hue = 0.55f + 0.45f * cos(1.1f * smooth[i] + 0.5f + 0.8f * channel);
    pixels[4 * i + channel] = (uchar)clamp(255.0f * hue * shade, 0.0f, 255.0f);
  }
  pixels[4 * i + 3] = 255;
}
