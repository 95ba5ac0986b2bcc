// What the runtime tells a port of a texture or surface object.
#pragma once

struct __encke_texture {
  // The value of the object. 0 if there is none.
  unsigned long long handle;
  // In texels. The third counts slices, layers, or the faces of cubemaps.
  int extent[3];
  unsigned row_pitch;
  // A cudaChannelFormatKind, and the size and the number of a texel's channels.
  int kind;
  int channel_bytes;
  int channels;
  // A cudaTextureAddressMode for each axis.
  int address_modes[3];
  int filters;
  int normalized_coordinates;
  // Integers are read as fractions.
  int normalized_values;
  float border[4];
};
