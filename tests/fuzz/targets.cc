// libFuzzer's targets, one for each parser of users' or peers' bytes. ENCKE_FUZZ names the one to
// run. Besides not crashing, what a parser accepts must be fit for the code that follows it.
#include <sys/socket.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/text.h"
#include "broker/placement/selector_expression.h"
#include "cli/input/tuple_text.h"
#include "client/npy.h"
#include "kernels/binding.h"
#include "kernels/build_options.h"
#include "storage/memory_store.h"
#include "tests/fuzz/targets.h"
#include "transport/engine/poller.h"
#include "transport/engine/responder.h"
#include "transport/rails/rails.h"
#include "trust/tokens.h"
#include "tuplespace/matching.h"
#include "tuplespace/validation.h"

namespace encke::fuzz {
namespace {

std::vector<std::string> LinesOf(const std::string& input) {
  return absl::StrSplit(ValidUtf8(input), '\n');
}

void Selectors(const std::string& input) {
  const absl::StatusOr<broker::Selector> selector = broker::Selector::Parse(input);
  if (!selector.ok()) return;
  v1::Device device;
  device.set_memory_bytes(8'000'000'000);
  (*device.mutable_labels())["rack"] = "7";
  const absl::StatusOr<broker::Selector> again = broker::Selector::Parse(selector->text());
  Require(again.ok() && again->Mismatch(device, {}) == selector->Mismatch(device, {}),
          "a selector's text means what it does");
}

// Each line is an argument's text or, after @, the dtype of an array.
void Arguments(const std::string& input) {
  v1::Signature signature;
  const auto add = [&](v1::Parameter::Kind kind, const char* scalar, int lanes, int bytes) {
    v1::Parameter& parameter = *signature.add_parameters();
    parameter.set_name(absl::StrCat("p", signature.parameters_size()));
    parameter.set_kind(kind);
    parameter.set_scalar(scalar);
    parameter.set_lanes(lanes);
    parameter.set_element_bytes(bytes);
  };
  add(v1::Parameter::VALUE, "int8", 1, 1);
  add(v1::Parameter::VALUE, "uint64", 2, 16);
  add(v1::Parameter::VALUE, "float16", 3, 8);
  add(v1::Parameter::SAMPLER, "", 1, 0);
  add(v1::Parameter::BUFFER, "float32", 4, 16);
  v1::Submission submission;
  for (const std::string& line : LinesOf(input)) {
    v1::Argument& argument = *submission.add_arguments();
    argument.set_name(absl::StrCat(submission.arguments_size() - 1));
    if (line.starts_with('@')) {
      argument.mutable_array()->set_dtype(line.substr(1));
      argument.mutable_array()->add_shape(4);
      argument.mutable_array()->set_data(std::string(16, '\0'));
    } else {
      argument.set_text(line);
    }
    kernels::ImpliedParameter(argument, v1::API_OPENCL);
  }
  const absl::StatusOr<v1::Call> call = kernels::BindArguments(signature, submission);
  for (int i = 0; call.ok() && i < 3; ++i) {
    Require(call->bindings(i).bytes().size() == signature.parameters(i).element_bytes(),
            "a value has its parameter's size");
  }
}

void Npy(const std::string& input) {
  const absl::StatusOr<client::NpyHeader> header = client::ParseNpyHeader(input, input.size());
  if (!header.ok()) return;
  Require(header->data_offset <= input.size(), "the elements are in the file");
  std::string elements = input.substr(header->data_offset);
  header->type.MakeLittleEndian(elements);
  const absl::StatusOr<std::string> saved =
      client::FormatNpyHeader(header->layout, elements.size());
  if (!saved.ok()) return;
  const auto again = client::ParseNpyHeader(*saved + elements, saved->size() + elements.size());
  Require(again.ok() && again->layout.shape == header->layout.shape, "what is saved opens again");
}

// Each line is read both as a field and as a condition, and the whole as a transaction.
void Templates(const std::string& input) {
  cli::ParseTransaction(input).IgnoreError();
  for (const std::string& line : LinesOf(input)) {
    v1::Tuple tuple;
    tuple.set_id(1);
    tuple.set_type("t");
    v1::Template pattern;
    if (auto field = cli::ParseField(line); field.ok()) *tuple.add_fields() = *field;
    if (auto condition = cli::ParseCondition(line); condition.ok())
      *pattern.add_conditions() = *condition;
    if (!tuplespace::CheckTuple(tuple).ok() || !tuplespace::CheckTemplate(pattern).ok()) continue;
    const bool matches = tuplespace::Matches(pattern, tuple);
    if (!tuple.fields().empty() && !pattern.conditions().empty() &&
        pattern.conditions(0).has_equals()) {
      Require(matches, "FIELD=VALUE finds the tuple that it writes");
    }
    const std::string shown = cli::TupleLine(tuple);
    Require(Printable(shown) == shown, "a tuple is safe to show");
  }
}

void Options(const std::string& input) {
  v1::KernelSource source;
  source.add_build_options(ValidUtf8(input));
  for (const v1::Api api : {v1::API_OPENCL, v1::API_CUDA}) {
    source.set_api(api);
    if (!kernels::CheckBuildOptions(source).ok()) continue;
    for (const absl::string_view word : absl::StrSplit(input, absl::ByAnyChar(" \t"))) {
      Require(word.substr(0, 2) != "-I" && word.substr(0, 1) != "@", "no option names a file");
    }
  }
}

void Tokens(const std::string& input) {
  Require(trust::WithoutTokens(input).size() <= input.size(), "a token is hidden in its own place");
  const absl::StatusOr<trust::Credential> token = trust::Credential::Parse(input);
  if (!token.ok()) return;
  const absl::StatusOr<trust::Credential> again = trust::Credential::Parse(token->Format());
  Require(again.ok() && again->secret == token->secret, "a token reads as it is written");
}

// The bytes that a caller sends to a node on a TCP link, after its hello.
void Frames(const std::string& input) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | transport::kSocketFlags, 0, ends.data()) == 0,
          "there are sockets");
  const Fd caller(ends[1]);
  send(caller.get(), input.data(), input.size(), 0);
  storage::MemoryStore store(1 << 20);
  const auto regions = store.Allocate("ann", {{8, true}, {8, true}}).value();
  store.Expect("in", regions[0]);
  store.Offer("out", regions[1], absl::InfiniteFuture());
  transport::Responder node(
      store, {.timeout = absl::Hours(1), .log = [](const auto&) {}, .chunk_bytes = 4}, Now());
  transport::Frame::Hello hello;
  hello.set_epoch(1);
  node.AddLink(hello, transport::TcpLinkOn(Fd(ends[0]), "caller", nullptr), Now());
  transport::Poller poller;
  for (int turn = 0; turn < 16 && !node.finished(); ++turn) {
    node.Watch(poller);
    poller.Wait(absl::InfinitePast());
    node.Step(Now());
  }
  Require(std::ranges::count(regions[1]->bytes(), 0) == 8,
          "a buffer that is offered stays as it is");
}

std::string Framed(const transport::Frame& frame) {
  const std::string bytes = frame.SerializeAsString();
  return std::string{static_cast<char>(bytes.size()), 0, 0, 0} + bytes;
}

std::vector<std::string> FrameSeeds() {
  transport::Frame put;
  put.set_transfer(1);
  put.mutable_request()->set_verb(transport::Frame::Request::PUT);
  put.mutable_request()->set_buffer("in");
  put.mutable_request()->set_size_bytes(8);
  transport::Frame chunk = put;
  chunk.set_served(1);
  chunk.mutable_chunk()->set_size_bytes(4);
  chunk.mutable_chunk()->set_checksum(Checksum(std::string_view("abcd")));
  transport::Frame get = put;
  get.mutable_request()->set_verb(transport::Frame::Request::READ);
  get.mutable_request()->set_buffer("out");
  get.mutable_credit()->add_chunks(0);
  get.mutable_credit()->add_chunks(1);
  get.mutable_tally()->add_bytes_by_path(4);
  return {Framed(put) + Framed(chunk) + "abcd", Framed(get) + Framed(get)};
}

std::string NpyFile(const std::string& header, size_t data_bytes) {
  return "\x93NUMPY" + std::string{1, 0, static_cast<char>(header.size()), 0} + header +
         std::string(data_bytes, 'x');
}

struct Target {
  void (*run)(const std::string&);
  std::vector<std::string> seeds;
};

const Target& Chosen() {
  static const std::map<std::string, Target> targets = {
      {"arguments",
       {Arguments,
        {"-5\n1,0x10\n0.5,1e3,nan\nlinear,clamp\n@<f4",
         "int8:1\n2,3\n1,2,3\nrepeat,normalized\n@[('a', '<i2'), ('b', '|u1', (2,))]"}}},
      {"commands", {Commands, CommandSeeds()}},
      {"frames", {Frames, FrameSeeds()}},
      {"npy",
       {Npy,
        {NpyFile("{'descr': '>f4', 'fortran_order': False, 'shape': (2, 2), }\n", 16),
         NpyFile(
             "{'descr': [('a', '>i2', (2,)), ('', '|V4')], 'fortran_order': True, 'shape': (1,)}\n",
             8)}}},
      {"options",
       {Options, {"-cl-std=CL2.0 -D N=4 -w", "--fmad false -lineinfo --define-macro=A"}}},
      {"selectors", {Selectors, {"kind=gpu|cpu,memory>=8GiB,fp64", "rack<7.5,!images,api!=cuda"}}},
      {"templates",
       {Templates,
        {"a=1\nb=\"x\"\nc=1.5..8GiB\nd>=-3\ne=*\nf=true",
         R"({"operations":[{"rd":{"template":{"type":"t"}}}]})"}}},
      {"tokens", {Tokens, {trust::Credential{"id", std::string(32, 's'), "authority"}.Format()}}}};
  static const char* const name = std::getenv("ENCKE_FUZZ");
  Require(name != nullptr && targets.contains(name), "ENCKE_FUZZ names a target");
  return targets.at(name);
}

}  // namespace
}  // namespace encke::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer calls these.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = std::getenv("ENCKE_FUZZ_SEEDS");
  for (int number = 0; const std::string& seed : encke::fuzz::Chosen().seeds) {
    if (folder != nullptr) std::ofstream(absl::StrCat(folder, "/seed", ++number)) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  encke::fuzz::Chosen().run(std::string(bytes, size));
  return 0;
}
// NOLINTEND(readability-identifier-naming)
