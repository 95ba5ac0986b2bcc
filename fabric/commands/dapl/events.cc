// uDAPL: event dispatchers (EVDs), and consumer notification objects (CNOs), which wait on several.
#include "fabric/commands/dapl/dat.h"

namespace encke::fabric {
namespace {

const Symbols kStreams =
    ENCKE_FLAGS(DAT_EVD_DEFAULT_FLAG, DAT_EVD_SOFTWARE_FLAG, DAT_EVD_CR_FLAG, DAT_EVD_DTO_FLAG,
                DAT_EVD_CONNECTION_FLAG, DAT_EVD_RMR_BIND_FLAG, DAT_EVD_ASYNC_FLAG);
const Symbols kDispatcherStates = ENCKE_FLAGS(DAT_EVD_STATE_ENABLED, DAT_EVD_STATE_DISABLED,
                                              DAT_EVD_STATE_WAITABLE, DAT_EVD_STATE_UNWAITABLE);
const Symbols kDatEvents = ENCKE_ENUM(
    DAT_DTO_COMPLETION_EVENT, DAT_RMR_BIND_COMPLETION_EVENT, DAT_CONNECTION_REQUEST_EVENT,
    DAT_CONNECTION_EVENT_ESTABLISHED, DAT_CONNECTION_EVENT_PEER_REJECTED,
    DAT_CONNECTION_EVENT_NON_PEER_REJECTED, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR,
    DAT_CONNECTION_EVENT_DISCONNECTED, DAT_CONNECTION_EVENT_BROKEN, DAT_CONNECTION_EVENT_TIMED_OUT,
    DAT_CONNECTION_EVENT_UNREACHABLE, DAT_ASYNC_ERROR_EVD_OVERFLOW, DAT_ASYNC_ERROR_IA_CATASTROPHIC,
    DAT_ASYNC_ERROR_EP_BROKEN, DAT_ASYNC_ERROR_TIMED_OUT, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR,
    DAT_HA_DOWN_TO_1, DAT_HA_UP_TO_MULTI_PATH, DAT_SOFTWARE_EVENT, DAT_IB_DTO_EVENT);
const Symbols kTransferStatuses =
    ENCKE_ENUM(DAT_DTO_SUCCESS, DAT_DTO_ERR_FLUSHED, DAT_DTO_ERR_LOCAL_LENGTH, DAT_DTO_ERR_LOCAL_EP,
               DAT_DTO_ERR_LOCAL_PROTECTION, DAT_DTO_ERR_BAD_RESPONSE, DAT_DTO_ERR_REMOTE_ACCESS,
               DAT_DTO_ERR_REMOTE_RESPONDER, DAT_DTO_ERR_TRANSPORT, DAT_DTO_ERR_RECEIVER_NOT_READY,
               DAT_DTO_ERR_PARTIAL_PACKET, DAT_RMR_OPERATION_FAILED, DAT_DTO_ERR_LOCAL_MM_ERROR);
const Symbols kTransfers = ENCKE_ENUM(DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ,
                                      DAT_DTO_RECEIVE, DAT_DTO_RECEIVE_WITH_INVALIDATE,
                                      DAT_DTO_BIND_MW, DAT_DTO_LMR_FMR, DAT_DTO_LMR_INVALIDATE);

// Also accepts an adapter's async dispatcher, which has its own kind so that it is never a default.
const Handle& ReadDispatcher(Call& call) {
  const Handle* given = call.env().handles.Find(call.Given("evd"));
  return call.Object("evd", given != nullptr && given->kind == "async_evd" ? "async_evd" : "evd");
}

void SetDatEvent(Call& call, const DAT_EVENT& event) {
  const DAT_EVENT_DATA& data = event.event_data;
  const DAT_EVENT_NUMBER number = event.event_number;
  call.Set("event", number, kDatEvents);
  if (number == DAT_DTO_COMPLETION_EVENT || number == int{DAT_IB_DTO_EVENT}) {
    const DAT_DTO_COMPLETION_EVENT_DATA& done = data.dto_completion_event_data;
    ENCKE_SET(done, status, kTransferStatuses);
    call.SetObject("ep", done.ep_handle);
    call.Set("cookie", done.user_cookie.as_64);
    if (done.status != DAT_DTO_SUCCESS) return;
    ENCKE_SET(done, transfered_length), ENCKE_SET(done, operation, kTransfers);
  } else if (number == DAT_RMR_BIND_COMPLETION_EVENT) {
    ENCKE_SET(data.rmr_completion_event_data, status, kTransferStatuses);
    call.Set("cookie", data.rmr_completion_event_data.user_cookie.as_64);
  } else if (number == DAT_CONNECTION_REQUEST_EVENT) {
    const DAT_CR_ARRIVAL_EVENT_DATA& arrival = data.cr_arrival_event_data;
    call.env().handles.Add("cr", "", arrival.cr_handle);
    call.SetObject("cr", arrival.cr_handle);
    call.SetObject("sp", arrival.sp_handle.psp_handle);
    ENCKE_SET(arrival, conn_qual);
  } else if (number >= DAT_CONNECTION_EVENT_ESTABLISHED &&
             number <= DAT_CONNECTION_EVENT_UNREACHABLE) {
    const DAT_CONNECTION_EVENT_DATA& connection = data.connect_event_data;
    call.SetObject("ep", connection.ep_handle);
    SetPrivateData(call, connection.private_data, connection.private_data_size);
  } else if (number == DAT_SOFTWARE_EVENT) {
    call.Set("pointer", reinterpret_cast<intptr_t>(data.software_event_data.pointer));
  } else {
    call.SetObject("handle", data.asynch_error_event_data.dat_handle);
    ENCKE_SET(data.asynch_error_event_data, reason);
  }
}

void WantSuccessfulEvent(Call& call) {
  call.DocumentResult("event", kDatEvents);
  call.DocumentResult("status", kTransferStatuses);
  call.WantByDefault("status", "SUCCESS");
  call.WantByDefault("event",
                     {"DTO_COMPLETION_EVENT", "IB_DTO_EVENT", "RMR_BIND_COMPLETION_EVENT",
                      "CONNECTION_REQUEST_EVENT", "ESTABLISHED", "DISCONNECTED", "SOFTWARE_EVENT"});
}

void CreateDispatcher(Call& call) {
  const Handle& ia = call.Object("ia");
  const int length = call.Number("evd_min_qlen", 256);
  const Handle& cno = call.OptionalObject("cno", "cno");
  const auto streams = call.Symbol<DAT_EVD_FLAGS>("evd_flags", kStreams, DAT_EVD_DTO_FLAG);
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&] {
    DAT_EVD_HANDLE evd = nullptr;
    const int64_t code = ENCKE_DAT(dat_evd_create, ia.get(), length, cno.get(), streams, &evd);
    if (code == 0) call.Set("evd_flags", streams, kStreams);
    return CreatedIfOk(call, code, "evd", evd);
  });
}

void QueryDispatcher(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  const auto mask = call.Number<DAT_EVD_PARAM_MASK>("evd_param_mask", DAT_EVD_FIELD_ALL, "all");
  call.Invoke(kDatCodes, [&] {
    DAT_EVD_PARAM param{};
    const int64_t code = ENCKE_DAT(dat_evd_query, evd.get(), mask, &param);
    if (code != 0) return code;
    ENCKE_SET(param, evd_qlen), ENCKE_SET(param, evd_flags, kStreams);
    ENCKE_SET(param, evd_state, kDispatcherStates);
    call.SetObject("cno", param.cno_handle);
    return code;
  });
}

void ResizeDispatcher(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  const int length = call.Number("evd_min_qlen", 512);
  call.Invoke(kDatCodes, [&] { return ENCKE_DAT(dat_evd_resize, evd.get(), length); });
}

void AwaitDatEvent(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  const int threshold = call.Number("threshold", 1);
  const DAT_TIMEOUT timeout = ReadDatTimeout(call);
  WantSuccessfulEvent(call);
  call.Invoke(kDatCodes, [&] {
    DAT_EVENT event{};
    DAT_COUNT more = 0;
    const int64_t code = ENCKE_DAT(dat_evd_wait, evd.get(), timeout, threshold, &event, &more);
    if (code == 0) SetDatEvent(call, event);
    call.Set("nmore", more);
    return code;
  });
}

void DequeueDatEvent(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  WantSuccessfulEvent(call);
  call.Invoke(kDatCodes, [&] {
    DAT_EVENT event{};
    const int64_t code = ENCKE_DAT(dat_evd_dequeue, evd.get(), &event);
    if (code == 0) SetDatEvent(call, event);
    return code;
  });
}

void PostSoftwareEvent(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  DAT_EVENT event{};
  call.Read("event", event.event_number, kDatEvents, DAT_SOFTWARE_EVENT);
  const auto pointer = call.Number<intptr_t>("pointer", 0);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): uDAPL only hands the pointer back.
  event.event_data.software_event_data.pointer = reinterpret_cast<void*>(pointer);
  call.Invoke(kDatCodes, [&] { return ENCKE_DAT(dat_evd_post_se, evd.get(), &event); });
}

void ModifyCno(Call& call) {
  const Handle& evd = ReadDispatcher(call);
  const Handle& cno = call.Object("cno");
  call.Invoke(kDatCodes, [&] { return ENCKE_DAT(dat_evd_modify_cno, evd.get(), cno.get()); });
}

void CreateCno(Call& call) {
  const Handle& ia = call.Object("ia");
  call.ReadHandleName();
  call.Invoke(kDatCodes, [&] {
    DAT_CNO_HANDLE cno = nullptr;
    const int64_t code = ENCKE_DAT(dat_cno_create, ia.get(), DAT_OS_WAIT_PROXY_AGENT{}, &cno);
    return CreatedIfOk(call, code, "cno", cno);
  });
}

void AwaitCno(Call& call) {
  const Handle& cno = call.Object("cno");
  const DAT_TIMEOUT timeout = ReadDatTimeout(call);
  call.Invoke(kDatCodes, [&] {
    DAT_EVD_HANDLE evd = nullptr;
    const int64_t code = ENCKE_DAT(dat_cno_wait, cno.get(), timeout, &evd);
    if (code == 0) call.SetObject("evd", evd);
    return code;
  });
}

}  // namespace

Handle& ReadDispatcherFor(Call& call, const char* name, DAT_EVD_FLAGS stream) {
  const std::string fallback = "the latest evd with " + kStreams.Name(stream) + ", or NULL";
  Handle* latest = call.env().handles.LatestLive([&](const Handle& evd) {
    return evd.kind == "evd" &&
           (kStreams.Parse(TextIn(evd.fields, "evd_flags")).value_or(0) & stream) != 0;
  });
  return call.ObjectOr(name, "evd", latest, fallback);
}

Commands DatEventCommands() {
  return {
      {"dat_evd_create", "Make an event dispatcher", CreateDispatcher},
      {"dat_evd_query", "Its length, streams and state", QueryDispatcher},
      {"dat_evd_resize", "Resize it", ResizeDispatcher},
      {"dat_evd_wait", "Wait for an event; a request becomes a handle", AwaitDatEvent},
      {"dat_evd_dequeue", "Take one without waiting", DequeueDatEvent},
      {"dat_evd_post_se", "Post a software event", PostSoftwareEvent},
      {"dat_evd_modify_cno", "Change what it notifies", ModifyCno},
      HandleCommand("dat_evd_enable", "Let it notify", "evd", /*destroys=*/false),
      HandleCommand("dat_evd_disable", "Stop that", "evd", /*destroys=*/false),
      HandleCommand("dat_evd_set_unwaitable", "Make waits on it fail", "evd", /*destroys=*/false),
      HandleCommand("dat_evd_clear_unwaitable", "Undo that", "evd", /*destroys=*/false),
      HandleCommand("dat_evd_free", "Destroy it", "evd", /*destroys=*/true),
      {"dat_cno_create", "Make a consumer notification object", CreateCno},
      {"dat_cno_wait", "Wait until one of its dispatchers has an event", AwaitCno},
      HandleCommand("dat_cno_free", "Destroy it", "cno", /*destroys=*/true)};
}

}  // namespace encke::fabric
