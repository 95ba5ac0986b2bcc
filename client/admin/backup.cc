// The client's calls that take a backup of the pool, and restore one.
#include "base/clock.h"
#include "base/ids.h"
#include "client/files/backup_file.h"
#include "client/internal/job_runner.h"
#include "client/internal/reply_stream.h"

namespace encke::client {
namespace {

absl::Status SaveTuples(BrokerConnection& link, const v1::BackupContents& contents,
                        BackupWriter& file) {
  v1::BackupRequest request;
  request.set_backup(contents.backup());
  while (request.position() < contents.tuples()) {
    v1::BackupFrame frame;
    ENCKE_ASSIGN(*frame.mutable_tuples(),
                 Ask<v1::Tuples>(link, {BrokerMethod("ReadBackup")}, request));
    if (frame.tuples().tuples().empty()) return absl::InternalError("the backup ends too soon");
    ENCKE_TRY(file.Add(frame).status());
    request.set_position(request.position() + frame.tuples().tuples_size());
  }
  return absl::OkStatus();
}

// From the first node that gives it.
absl::Status SaveBuffer(const v1::Array& buffer, const std::vector<v1::Endpoint>& nodes,
                        transport::TransferClient& transfers, BackupWriter& file) {
  v1::BackupFrame frame;
  *frame.mutable_buffer() = buffer;
  ENCKE_ASSIGN(const transport::FileRange range, file.Add(frame));
  absl::Status status;
  for (const v1::Endpoint& node : nodes) {
    status = transfers.WithPeer(node, [&](transport::Peer& peer) {
      return peer.Get(buffer.buffer(), range, buffer.checksum());
    });
    if (status.ok()) return status;
  }
  file.Undo();
  return status;
}

// Those that it gets from elsewhere join the others in `contents`.
absl::Status SaveBuffers(Engine& engine, v1::BackupContents& contents, BackupWriter& file) {
  int saved = 0;
  const auto save_stored = [&](transport::TransferClient& transfers, const v1::Endpoint& store) {
    for (; saved < contents.buffers_size(); ++saved) {
      ENCKE_TRY(SaveBuffer(contents.buffers(saved), {store}, transfers, file));
    }
    return absl::OkStatus();
  };
  ENCKE_TRY(engine.VisitStore(/*rdma_only=*/false, save_stored));
  ENCKE_ASSIGN(const v1::Endpoint store, engine.FindStore());
  transport::TransferClient transfers = engine.MakeTransferClient(/*rdma_only=*/false);
  for (const v1::BufferLocations& buffer : std::exchange(*contents.mutable_elsewhere(), {})) {
    std::vector<v1::Endpoint> nodes;
    for (const auto& source : buffer.sources()) nodes.push_back(source.endpoint());
    nodes.push_back(store);
    absl::Status status = SaveBuffer(buffer.array(), nodes, transfers, file);
    if (status.ok()) {
      *contents.add_buffers() = buffer.array();
    } else if (absl::IsNotFound(status)) {
      *contents.add_elsewhere()->mutable_array() = buffer.array();
    } else {
      return status;
    }
  }
  return absl::OkStatus();
}

absl::Status RestoreBuffers(Engine& engine, const BackupReader& file) {
  return engine.VisitStore(
      /*rdma_only=*/false, [&](transport::TransferClient& transfers, const v1::Endpoint& store) {
        return file.ForEach([&](v1::BackupFrame& frame, const transport::FileRange& bytes) {
          if (!frame.has_buffer()) return absl::OkStatus();
          return transfers.WithPeer(store, [&](transport::Peer& peer) {
            const absl::Status status = peer.Put(frame.buffer().buffer(), bytes).status();
            return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
          });
        });
      });
}

}  // namespace

absl::StatusOr<v1::BackupContents> Client::Backup(const std::filesystem::path& path) {
  ENCKE_ASSIGN(BackupWriter file, BackupWriter::Create(path));
  // The broker keeps the backup while this call is open.
  ReplyStream held(engine_->link(), {.method = BrokerMethod("Backup"),
                                     .request = std::make_shared<v1::BackupRequest>(),
                                     .idempotent = false});
  ENCKE_ASSIGN(const std::string first, held.Take(After(absl::Minutes(2))));
  v1::BackupFrame last;
  v1::BackupContents& contents = *last.mutable_end();
  if (!contents.ParseFromString(first))
    return absl::InternalError("cannot read the broker's reply");
  ENCKE_TRY(SaveTuples(engine_->link(), contents, file));
  ENCKE_TRY(SaveBuffers(*engine_, contents, file));
  ENCKE_TRY(file.Add(last).status());
  ENCKE_TRY(file.Commit());
  return contents;
}

absl::StatusOr<v1::BackupContents> Client::Restore(const std::filesystem::path& path) {
  ENCKE_ASSIGN(const BackupReader file, BackupReader::Open(path));
  v1::RestoreRequest request;
  request.set_restore(RandomId());
  const auto send = [&] {
    return Ask<v1::RestoreReply>(engine_->link(), {BrokerMethod("Restore")}, request).status();
  };
  // With no tuples, this asks whether the pool would take them.
  ENCKE_TRY(send());
  ENCKE_TRY(Annotate(RestoreBuffers(*engine_, file), "cannot send to the broker's store"));
  ENCKE_TRY(file.ForEach([&](v1::BackupFrame& frame, const transport::FileRange&) {
    if (frame.has_buffer()) return absl::OkStatus();
    request.set_position(request.position() + request.tuples_size());
    request.set_commit(frame.has_end());
    *request.mutable_tuples() = std::move(*frame.mutable_tuples()->mutable_tuples());
    return send();
  }));
  return file.contents();
}

}  // namespace encke::client
