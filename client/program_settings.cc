#include "client/program_settings.h"

#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"

namespace encke::client {
namespace {

std::string Variable(const char* name) {
  return ValidUtf8(absl::StripAsciiWhitespace(GetEnv(name)));
}

absl::Status ReadSwitch(const char* name, bool& target) {
  const std::string text = Variable(name);
  if (text.empty() || absl::SimpleAtob(text, &target)) return absl::OkStatus();
  return Invalid(name, " must be true or false");
}

absl::Status ReadDuration(const char* name, absl::Duration& target) {
  const std::string text = Variable(name);
  if (text.empty()) return absl::OkStatus();
  const absl::StatusOr<absl::Duration> duration = ParseDuration(text);
  ENCKE_TRY(Annotate(duration.status(), name));
  if (*duration <= absl::ZeroDuration()) return Invalid(name, " must be more than 0");
  target = *duration;
  return absl::OkStatus();
}

// `words` are in the order of the enumeration's values.
template <typename Enum>
absl::Status ReadChoice(const char* name, std::vector<std::string> words, Enum& target) {
  const std::string text = absl::AsciiStrToLower(Variable(name));
  if (text.empty()) return absl::OkStatus();
  const auto found = std::ranges::find(words, text);
  if (found == words.end()) return Invalid(name, " must be ", absl::StrJoin(words, " or "));
  target = static_cast<Enum>(found - words.begin());
  return absl::OkStatus();
}

std::vector<std::string> SelectorsIn(const char* name) {
  return absl::StrSplit(Variable(name), kSelectorSeparator, absl::SkipWhitespace());
}

std::string DigestOfCommand() {
  std::error_code ignored;
  return Digest(std::filesystem::read_symlink("/proc/self/exe", ignored).string() +
                ReadFile("/proc/self/cmdline", 4 * kMiB).value_or(""));
}

}  // namespace

absl::StatusOr<ProgramSettings> ProgramSettings::FromEnvironment() {
  ProgramSettings settings;
  settings.client.as_user = Variable("ENCKE_AS");
  ENCKE_TRY(ReadSwitch("ENCKE_INSECURE", settings.client.insecure));
  ENCKE_TRY(ReadSwitch("ENCKE_TCP_ONLY", settings.client.tcp_only));
  ENCKE_TRY(ReadSwitch("ENCKE_NO_RDMA", settings.client.no_rdma));
  ContextOptions& context = settings.context;
  context.id = Variable("ENCKE_ID");
  if (context.id.empty()) context.id = RandomId();
  // There must be room for the suffixes of further contexts.
  constexpr size_t kMaxIdBytes = 100;
  ENCKE_TRY(CheckName("ENCKE_ID", context.id));
  if (context.id.size() > kMaxIdBytes) {
    return Invalid("ENCKE_ID may have at most ", kMaxIdBytes, " characters");
  }
  context.on_new_id = [](const std::string& id) {
    std::fprintf(stderr, "encke: that id is in use, so this is context %s\n", id.c_str());
  };
  context.program = DigestOfCommand();
  context.require = SelectorsIn("ENCKE_REQUIRE");
  context.prefer = SelectorsIn("ENCKE_PREFER");
  ENCKE_TRY(ReadSwitch("ENCKE_NO_PORT", context.no_port));
  ENCKE_TRY(ReadSwitch("ENCKE_ALWAYS_OPTIMIZE", settings.always_optimize));
  ENCKE_TRY(ReadDuration("ENCKE_TIMEOUT", context.timeout));
  ENCKE_TRY(ReadChoice("ENCKE_REPLAY", {"exact", "approximate"}, context.replay));
  ENCKE_TRY(ReadChoice("ENCKE_DEVICE_TYPE", {"gpu", "cpu", "accelerator"}, settings.device_type));
  return settings;
}

}  // namespace encke::client
