#include "icd/sampler.h"

#include <algorithm>

#include "icd/pool.h"
#include "proto/opencl_limits.h"

namespace encke::icd {
namespace {

cl_sampler CreateSampler(cl_context handle, cl_bool normalized, cl_addressing_mode addressing,
                         cl_filter_mode filter) {
  ContextPtr context = Find<Context>(handle);
  Require(Pool::Get().device().features().images(), CL_INVALID_OPERATION);
  const auto* mode = std::ranges::find(schema::kAddressingModes, addressing);
  Require(mode != schema::kAddressingModes.end() &&
              (filter == CL_FILTER_NEAREST || filter == CL_FILTER_LINEAR),
          CL_INVALID_VALUE);
  v1::Sampler settings;
  settings.set_addressing(
      static_cast<v1::Sampler::Addressing>(mode - schema::kAddressingModes.begin()));
  settings.set_linear(filter == CL_FILTER_LINEAR);
  settings.set_normalized(normalized != CL_FALSE);
  return Publish(std::make_shared<Sampler>(std::move(context), std::move(settings)));
}

cl_sampler CreateSamplerWithProperties(cl_context context, const cl_sampler_properties* given) {
  std::map<cl_sampler_properties, cl_uint> values = {{CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE},
                                                     {CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP},
                                                     {CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST}};
  const std::vector<cl_sampler_properties> list = CopyProperties(given);
  for (size_t i = 0; i + 1 < list.size(); i += 2) {
    Require(values.contains(list[i]), CL_INVALID_VALUE);
    values[list[i]] = list[i + 1];
  }
  return CreateSampler(context, values[CL_SAMPLER_NORMALIZED_COORDS],
                       values[CL_SAMPLER_ADDRESSING_MODE], values[CL_SAMPLER_FILTER_MODE]);
}

void GetSamplerInfo(cl_sampler handle, cl_sampler_info name, size_t capacity, void* value,
                    size_t* size) {
  const std::shared_ptr<Sampler> sampler = Find<Sampler>(handle);
  const v1::Sampler& settings = sampler->settings;
  const Answer answer(capacity, value, size);
  switch (name) {
    case CL_SAMPLER_REFERENCE_COUNT:
      return answer.Give<cl_uint>(sampler->references());
    case CL_SAMPLER_CONTEXT:
      return answer.Give<cl_context>(sampler->context->handle());
    case CL_SAMPLER_NORMALIZED_COORDS:
      return answer.Give<cl_bool>(settings.normalized() ? CL_TRUE : CL_FALSE);
    case CL_SAMPLER_ADDRESSING_MODE:
      return answer.Give<cl_addressing_mode>(schema::kAddressingModes.at(settings.addressing()));
    case CL_SAMPLER_FILTER_MODE:
      return answer.Give<cl_filter_mode>(settings.linear() ? CL_FILTER_LINEAR : CL_FILTER_NEAREST);
    default:
      throw Error(CL_INVALID_VALUE);
  }
}

}  // namespace

void AddSamplerCalls(cl_icd_dispatch& table) {
  table.clCreateSampler = kEntry<CreateSampler>;
  table.clCreateSamplerWithProperties = kEntry<CreateSamplerWithProperties>;
  table.clRetainSampler = kEntry<Retain<Sampler>>;
  table.clReleaseSampler = kEntry<Release<Sampler>>;
  table.clGetSamplerInfo = kEntry<GetSamplerInfo>;
}

}  // namespace encke::icd
