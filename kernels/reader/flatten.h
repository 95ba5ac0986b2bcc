// Turns a source into a program whose files need no folders, defines or search paths.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "encke/v1/kernel.pb.h"
#include "kernels/reader/scan.h"

namespace encke::kernels {

class Flattener {
 public:
  // `source` must outlive this. `pins` are directives to put before everything else.
  explicit Flattener(const v1::KernelSource& source, std::string pins = "");

  // The includes, in any branch, that the client has not answered.
  std::vector<v1::WantedInclude> Wanted() const;

  // Returns the program, without its entry and symbols.
  v1::Program Flatten();

  // The computed include (#include MACRO) at this offset in the latest program, or null. Setting
  // its spelling changes what Wanted and Flatten return.
  HeaderUse* ComputedAt(const std::string& program_file, size_t offset);

  // Whether the latest program has a computed include that names no file of the source.
  bool HasComputed() const { return !computed_.empty(); }

  // The names in all the files and defines.
  const ScanResult& names() const { return names_; }

 private:
  struct File {
    std::string text;
    std::vector<HeaderUse> headers;
    // Maps each spelling that the client has answered to a file, or to nothing if it has none.
    std::map<std::string, std::optional<uint32_t>> answers;
  };
  struct ComputedInclude {
    std::string program_file;
    size_t begin;
    size_t end;
    HeaderUse* use;
  };

  void Append(uint32_t index, v1::ProgramFile& out);

  const v1::KernelSource& source_;
  std::string pins_;
  std::string preamble_;
  std::vector<File> files_;
  ScanResult names_;
  std::vector<ComputedInclude> computed_;
};

}  // namespace encke::kernels
