// Helpers that read kernels and summarise what the reader found.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "kernels/read.h"
#include "kernels/source.h"
#include "tests/support/support.h"

namespace encke::kernels {

using ::encke::testing::FailsWith;
using ::encke::testing::Must;
using ::encke::testing::Proto;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

inline v1::KernelSource Source(v1::Api api, const std::string& text, const std::string& entry) {
  v1::KernelSource source;
  source.set_api(api);
  source.set_entry(entry);
  source.add_files()->set_name(api == v1::API_CUDA ? "mine.cu" : "mine.cl");
  source.mutable_files(0)->set_text(text);
  return source;
}

inline v1::KernelSource OpenCl(const std::string& text, const std::string& entry = "") {
  return Source(v1::API_OPENCL, text, entry);
}

inline v1::KernelSource Cuda(const std::string& text, const std::string& entry = "") {
  return Source(v1::API_CUDA, text, entry);
}

inline std::string ExampleText(const std::string& name) {
  return Must(ReadFile(testing::SourceRoot() / "examples" / name, kMaxSourceBytes));
}

// Reads as a client would: answers each wanted include from `headers`, and asks again.
inline v1::Reading ReadWith(v1::KernelSource source,
                            const std::map<std::string, std::string>& headers = {}) {
  std::map<std::string, uint32_t> sent = {{source.files(0).name(), 0}};
  while (true) {
    v1::Reading reading = Must(Read(source));
    if (reading.wanted().empty()) return reading;
    for (const v1::WantedInclude& wanted : reading.wanted()) {
      const std::string& name = wanted.spelling();
      if (headers.contains(name) && sent.emplace(name, source.files_size()).second) {
        v1::SourceFile& file = *source.add_files();
        file.set_name(name);
        file.set_text(headers.at(name));
      }
      v1::Include& answer = *source.mutable_files(wanted.file())->add_includes();
      answer.set_spelling(name);
      if (sent.contains(name)) answer.set_file(sent.at(name));
    }
  }
}

// The signature of a source that must read without errors.
inline v1::Signature SignatureOf(const v1::KernelSource& source,
                                 const std::map<std::string, std::string>& headers = {}) {
  const v1::Reading reading = ReadWith(source, headers);
  EXPECT_EQ(reading.refusal() + reading.diagnostics(), "");
  EXPECT_TRUE(reading.has_signature());
  return reading.signature();
}

// The names of the written buffers, between spaces.
inline std::string Written(const v1::Signature& signature) {
  std::vector<std::string> names;
  for (const v1::Parameter& parameter : signature.parameters()) {
    if (parameter.kind() == v1::Parameter::BUFFER && parameter.written()) {
      names.push_back(parameter.name());
    }
  }
  return absl::StrJoin(names, " ");
}

// Each parameter as "NAME KIND SCALARxLANES BYTES".
inline std::vector<std::string> Layouts(const v1::Signature& signature) {
  std::vector<std::string> layouts;
  for (const v1::Parameter& p : signature.parameters()) {
    layouts.push_back(absl::StrCat(p.name(), " ", v1::Parameter::Kind_Name(p.kind()), " ",
                                   p.scalar(), "x", p.lanes(), " ", p.element_bytes()));
  }
  return layouts;
}

}  // namespace encke::kernels
