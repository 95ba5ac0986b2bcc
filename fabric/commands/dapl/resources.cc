// uDAPL: providers, adapters, protection zones and memory regions.
#include "fabric/commands/dapl/dat.h"

#include "absl/strings/escaping.h"

namespace encke::fabric {
namespace {

const Symbols kMemoryTypes =
    ENCKE_ENUM(DAT_MEM_TYPE_VIRTUAL, DAT_MEM_TYPE_LMR, DAT_MEM_TYPE_SHARED_VIRTUAL);
const Symbols kAddressTypes = ENCKE_ENUM(DAT_VA_TYPE_VA, DAT_VA_TYPE_ZB);

constexpr int kMaxProviders = 256;

int64_t ListProviders(Call& call, int capacity, std::vector<std::string>& names) {
  std::vector<DAT_PROVIDER_INFO> found(std::clamp(capacity, 0, UINT16_MAX));
  std::vector<DAT_PROVIDER_INFO*> places;
  places.reserve(found.size());
  for (DAT_PROVIDER_INFO& one : found) places.push_back(&one);
  DAT_COUNT count = 0;
  const int64_t code = ENCKE_DAT(dat_registry_list_providers, capacity, &count, places.data());
  found.resize(code == 0 ? std::min<size_t>(count, found.size()) : 0);
  for (const DAT_PROVIDER_INFO& one : found) names.emplace_back(one.ia_name);
  return code;
}

void RegistryListProviders(Call& call) {
  const int capacity = call.Number("max_to_return", kMaxProviders);
  call.Invoke(kDatCodes, [&] {
    std::vector<std::string> names;
    const int64_t code = ListProviders(call, capacity, names);
    call.Set("providers", names);
    return code;
  });
}

std::string HexOfAddress(const sockaddr* address) {
  if (address == nullptr) return "";
  return absl::BytesToHexString({reinterpret_cast<const char*>(address), sizeof(DAT_SOCK_ADDR6)});
}

struct AdapterAttributes {
  DAT_EVD_HANDLE async_evd = nullptr;
  DAT_IA_ATTR adapter{};
  DAT_PROVIDER_ATTR provider{};
};

void OpenAdapter(Call& call) {
  const std::string given =
      call.Text("ia_name", TextIn(call.env().settings, "provider"),
                "that of --set provider, or the first in dat.conf that opens");
  const int length = call.Number("async_evd_min_qlen", 8);
  DAT_EVD_HANDLE async_evd = call.OptionalObject("async_evd", "async_evd").get();
  const auto major = call.Number<uint32_t>("dat_major", DAT_VERSION_MAJOR);
  const auto minor = call.Number<uint32_t>("dat_minor", DAT_VERSION_MINOR);
  const auto safe = call.Boolean("thread_safety", false) ? DAT_TRUE : DAT_FALSE;
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&]() -> int64_t {
    std::vector<std::string> names;
    if (given.empty()) ListProviders(call, kMaxProviders, names);
    if (!given.empty()) names.push_back(given);
    int64_t code = DAT_PROVIDER_NOT_FOUND;
    for (std::string& name : names) {
      DAT_IA_HANDLE ia = nullptr;
      code = ENCKE_DAT(dat_ia_openv, name.data(), length, &async_evd, &ia, major, minor, safe);
      if (code != 0) continue;
      call.BeginItem();
      call.env().handles.Add("async_evd", "", async_evd);
      call.SetObject("async_evd", async_evd);
      call.Set("ia_name", name);
      AdapterAttributes attrs;
      ENCKE_DAT(dat_ia_query, ia, &attrs.async_evd, DAT_IA_FIELD_ALL, &attrs.adapter,
                DAT_PROVIDER_FIELD_ALL, &attrs.provider);
      call.Set("address", HostOf(attrs.adapter.ia_address_ptr));
      // Some providers keep more than an IP address in the struct, and a peer needs all of it.
      call.Set("ia_address", HexOfAddress(attrs.adapter.ia_address_ptr));
      return CreatedIfOk(call, code, "ia", ia);
    }
    if (given.empty() && !call.result().contains("reason")) {
      call.Set("reason", "no provider in dat.conf opens; DAT_OVERRIDE may name another such file");
    }
    return code;
  });
}

void SetAdapterAttributes(Call& call, const DAT_IA_ATTR& ia, const DAT_PROVIDER_ATTR& provider) {
  call.Set("adapter_name", std::string(ia.adapter_name));
  call.Set("provider_name", std::string(provider.provider_name));
  call.Set("address", HostOf(ia.ia_address_ptr));
  ENCKE_SET(ia, max_eps), ENCKE_SET(ia, max_dto_per_ep), ENCKE_SET(ia, max_rdma_read_per_ep_in);
  ENCKE_SET(ia, max_rdma_read_per_ep_out), ENCKE_SET(ia, max_evds), ENCKE_SET(ia, max_evd_qlen);
  ENCKE_SET(ia, max_iov_segments_per_dto), ENCKE_SET(ia, max_lmrs), ENCKE_SET(ia, max_pzs);
  ENCKE_SET(ia, max_lmr_block_size), ENCKE_SET(ia, max_message_size), ENCKE_SET(ia, max_rdma_size);
  ENCKE_SET(ia, max_rmrs), ENCKE_SET(ia, max_srqs), ENCKE_SET(ia, max_iov_segments_per_rdma_read);
  ENCKE_SET(ia, max_iov_segments_per_rdma_write), ENCKE_SET(provider, provider_version_major);
  ENCKE_SET(provider, provider_version_minor), ENCKE_SET(provider, dapl_version_major);
  ENCKE_SET(provider, dapl_version_minor), ENCKE_SET(provider, max_private_data_size);
  ENCKE_SET(provider, optimal_buffer_alignment);
  ENCKE_SET(provider, completion_flags_supported, kDatCompletionFlags);
  call.Set("is_thread_safe", provider.is_thread_safe != DAT_FALSE);
  call.Set("lmr_sync_req", provider.lmr_sync_req != DAT_FALSE);
}

void QueryAdapter(Call& call) {
  const Handle& ia = call.Object("ia");
  const auto adapter_mask = call.Number<uint64_t>("ia_attr_mask", DAT_IA_FIELD_ALL, "all");
  const auto provider_mask =
      call.Number<uint64_t>("provider_attr_mask", DAT_PROVIDER_FIELD_ALL, "all");
  call.Invoke(kDatCodes, [&] {
    AdapterAttributes attrs;
    const int64_t code = ENCKE_DAT(dat_ia_query, ia.get(), &attrs.async_evd, adapter_mask,
                                   &attrs.adapter, provider_mask, &attrs.provider);
    if (code != 0) return code;
    call.SetObject("async_evd", attrs.async_evd);
    SetAdapterAttributes(call, attrs.adapter, attrs.provider);
    return code;
  });
}

void CloseAdapter(Call& call) {
  Handle& ia = call.Object("ia");
  const auto flags =
      call.Symbol<DAT_CLOSE_FLAGS>("ia_flags", kDatCloseFlags, DAT_CLOSE_GRACEFUL_FLAG);
  call.Invoke(kDatCodes, [&] {
    const int64_t code = ENCKE_DAT(dat_ia_close, ia.get(), flags);
    ia.live &= code != 0;
    return code;
  });
}

// Makes a command for a function that creates an object of `kind` from its parent's handle alone.
Command CreateCommand(const char* name, const char* summary, const char* kind, const char* parent) {
  return {name, summary, [=](Call& call) {
            const Handle& owner = call.Object(parent);
            call.ReadHandleName();
            call.Invoke(kDatCodes, [&] {
              DAT_HANDLE made = nullptr;
              const int64_t code = CallDat<decltype(dat_pz_create)>(call, name, owner.get(), &made);
              return CreatedIfOk(call, code, kind, made);
            });
          }};
}

void SetPzParam(Call& call, const DAT_PZ_PARAM& param) { call.SetObject("ia", param.ia_handle); }

void CreateLmr(Call& call) {
  const Handle& ia = call.Object("ia");
  const Handle& pz = call.Object("pz");
  const Extent extent = ReadExtent(call);
  const auto type = call.Symbol<DAT_MEM_TYPE>("mem_type", kMemoryTypes, DAT_MEM_TYPE_VIRTUAL);
  const auto rights =
      call.Symbol<DAT_MEM_PRIV_FLAGS>("mem_privileges", kDatPrivileges, DAT_MEM_PRIV_ALL_FLAG);
  const auto addressing = call.Symbol<DAT_VA_TYPE>("va_type", kAddressTypes, DAT_VA_TYPE_VA);
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&] {
    DAT_LMR_HANDLE lmr = nullptr;
    DAT_LMR_PARAM made{};
    const int64_t code =
        ENCKE_DAT(dat_lmr_create, ia.get(), type, DAT_REGION_DESCRIPTION{extent.start},
                  extent.length, pz.get(), rights, addressing, &lmr, &made.lmr_context,
                  &made.rmr_context, &made.registered_size, &made.registered_address);
    if (code != 0) return code;
    call.Set("addr", reinterpret_cast<intptr_t>(extent.start));
    ENCKE_SET(extent, length), ENCKE_SET(made, lmr_context), ENCKE_SET(made, rmr_context);
    ENCKE_SET(made, registered_size), ENCKE_SET(made, registered_address);
    return CreatedIfOk(call, code, "lmr", lmr);
  });
}

void SetLmrParam(Call& call, const DAT_LMR_PARAM& param) {
  call.SetObject("ia", param.ia_handle);
  call.SetObject("pz", param.pz_handle);
  ENCKE_SET(param, mem_type, kMemoryTypes), ENCKE_SET(param, mem_priv, kDatPrivileges);
  ENCKE_SET(param, length), ENCKE_SET(param, lmr_context), ENCKE_SET(param, rmr_context);
  ENCKE_SET(param, registered_size), ENCKE_SET(param, registered_address);
}

Command SyncCommand(const char* name, const char* summary) {
  return {name, summary, [=](Call& call) {
            const Handle& ia = call.Object("ia");
            const Segments segments = ReadSegments(call, kDatSegments);
            call.Invoke(kDatCodes, [&] {
              return CallDat<decltype(dat_lmr_sync_rdma_read)>(
                  call, name, ia.get(), TripletsOf(segments).data(), segments.count);
            });
          }};
}

void BindRmr(Call& call) {
  const Handle& rmr = call.Object("rmr");
  const Handle& lmr = call.Object("lmr");
  DAT_LMR_TRIPLET part{};
  call.Read("addr", part.virtual_address, NumberIn(lmr.fields, "addr"), "the lmr's");
  call.Read("length", part.segment_length, NumberIn(lmr.fields, "length"), "the lmr's");
  ENCKE_READ(part, lmr_context, NumberIn(lmr.fields, "lmr_context"), "the lmr's");
  const auto rights =
      call.Symbol<DAT_MEM_PRIV_FLAGS>("mem_privileges", kDatPrivileges, DAT_MEM_PRIV_ALL_FLAG);
  const auto addressing = call.Symbol<DAT_VA_TYPE>("va_type", kAddressTypes, DAT_VA_TYPE_VA);
  const Handle& ep = call.Object("ep");
  const DAT_RMR_COOKIE cookie{.as_64 = call.Number<uint64_t>("cookie", 0)};
  const auto flags = call.Symbol<DAT_COMPLETION_FLAGS>("completion_flags", kDatCompletionFlags, 0);
  call.Invoke(kDatCodes, [&] {
    DAT_RMR_CONTEXT key = 0;
    const int64_t code = ENCKE_DAT(dat_rmr_bind, rmr.get(), lmr.get(), &part, rights, addressing,
                                   ep.get(), cookie, flags, &key);
    if (code != 0) return code;
    call.Set("addr", part.virtual_address);
    call.Set("rmr_context", key);
    return code;
  });
}

void SetRmrParam(Call& call, const DAT_RMR_PARAM& param) {
  call.SetObject("pz", param.pz_handle);
  ENCKE_SET(param, mem_priv, kDatPrivileges), ENCKE_SET(param, rmr_context);
}

}  // namespace

Commands DatResourceCommands() {
  return {
      {"dat_registry_list_providers", "List the entries of dat.conf", RegistryListProviders},
      {"dat_ia_open", "Open an interface adapter", OpenAdapter},
      {"dat_ia_query", "Its limits, and its provider's", QueryAdapter},
      {"dat_ia_close", "Close it", CloseAdapter},
      CreateCommand("dat_pz_create", "Make a protection zone", "pz", "ia"),
      {"dat_pz_query", "Its adapter", QueryCommand("pz", DAT_PZ_FIELD_ALL, SetPzParam)},
      HandleCommand("dat_pz_free", "Destroy it", "pz", /*destroys=*/true),
      {"dat_lmr_create", "Register memory", CreateLmr},
      {"dat_lmr_query", "A region's size, rights and keys",
       QueryCommand("lmr", DAT_LMR_FIELD_ALL, SetLmrParam)},
      SyncCommand("dat_lmr_sync_rdma_read", "Make local changes visible to a peer's reads"),
      SyncCommand("dat_lmr_sync_rdma_write", "Make a peer's writes visible here"),
      HandleCommand("dat_lmr_free", "Deregister it", "lmr", /*destroys=*/true),
      CreateCommand("dat_rmr_create", "Make a remote memory region", "rmr", "pz"),
      {"dat_rmr_bind", "Bind it to part of a local one", BindRmr},
      {"dat_rmr_query", "Its rights and key", QueryCommand("rmr", DAT_RMR_FIELD_ALL, SetRmrParam)},
      HandleCommand("dat_rmr_free", "Destroy it", "rmr", /*destroys=*/true)};
}

}  // namespace encke::fabric
