// A cl_sampler, whose settings go with each launch that takes it.
#pragma once

#include "icd/context.h"

namespace encke::icd {

class Sampler final : public ObjectOf<cl_sampler, CL_INVALID_SAMPLER> {
 public:
  Sampler(ContextPtr owner, v1::Sampler given)
      : context(std::move(owner)), settings(std::move(given)) {}

  const ContextPtr context;
  const v1::Sampler settings;
};

}  // namespace encke::icd
