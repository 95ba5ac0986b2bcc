#include "client/admin/backup.h"

#include "base/clock.h"
#include "base/ids.h"
#include "client/files/backup_file.h"
#include "client/internal/reply_stream.h"

namespace encke::client {
namespace {

absl::Status SaveTuples(BrokerConnection& connection, const v1::BackupContents& contents,
                        BackupWriter& file) {
  v1::BackupRequest request;
  request.set_backup(contents.backup());
  while (request.position() < contents.tuples()) {
    v1::BackupFrame frame;
    ENCKE_ASSIGN(*frame.mutable_tuples(), connection.Invoke<v1::Tuples>({"ReadBackup"}, request));
    if (frame.tuples().tuples().empty()) return absl::InternalError("the backup ends too soon");
    ENCKE_TRY(file.Add(frame).status());
    request.set_position(request.position() + frame.tuples().tuples_size());
  }
  return absl::OkStatus();
}

// Copies the buffer from the first of the nodes that can provide it.
absl::Status SaveBuffer(const v1::Array& buffer, const std::vector<v1::Endpoint>& nodes,
                        transport::TransferClient& client, BackupWriter& file) {
  v1::BackupFrame frame;
  *frame.mutable_buffer() = buffer;
  ENCKE_ASSIGN(const transport::FileRange range, file.Add(frame));
  absl::Status status;
  for (const v1::Endpoint& node : nodes) {
    status = client.WithPeer(node, [&](transport::Peer& peer) {
      return peer.Get(buffer.buffer(), range, buffer.checksum());
    });
    if (status.ok()) return status;
  }
  file.Undo();
  return status;
}

// Each buffer that is saved from outside the store moves from `elsewhere` to `buffers`.
absl::Status SaveBuffers(StoreAccess& store, v1::BackupContents& contents, BackupWriter& file) {
  int saved = 0;
  const auto save_stored = [&](transport::TransferClient& client, const v1::Endpoint& node) {
    for (; saved < contents.buffers_size(); ++saved) {
      ENCKE_TRY(SaveBuffer(contents.buffers(saved), {node}, client, file));
    }
    return absl::OkStatus();
  };
  ENCKE_TRY(store.WithStore(save_stored));
  ENCKE_ASSIGN(const v1::Endpoint store_node, store.Find());
  transport::TransferClient client = store.MakeTransferClient();
  for (const v1::BufferLocations& buffer : std::exchange(*contents.mutable_elsewhere(), {})) {
    std::vector<v1::Endpoint> nodes;
    for (const auto& source : buffer.sources()) nodes.push_back(source.endpoint());
    nodes.push_back(store_node);
    absl::Status status = SaveBuffer(buffer.array(), nodes, client, file);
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

}  // namespace

absl::StatusOr<v1::BackupContents> BackUpPool(BrokerConnection& connection, StoreAccess& store,
                                              const std::filesystem::path& path) {
  ENCKE_ASSIGN(BackupWriter file, BackupWriter::Create(path));
  // The broker keeps the backup while this call is open.
  const auto request = std::make_shared<v1::BackupRequest>();
  ReplyStream replies(connection, {.method = "Backup", .request = request, .idempotent = false});
  ENCKE_ASSIGN(const std::string first, replies.Next(After(absl::Minutes(2))));
  v1::BackupFrame last;
  v1::BackupContents& contents = *last.mutable_end();
  if (!contents.ParseFromString(first))
    return absl::InternalError("cannot read the broker's reply");
  ENCKE_TRY(SaveTuples(connection, contents, file));
  ENCKE_TRY(SaveBuffers(store, contents, file));
  ENCKE_TRY(file.Add(last).status());
  ENCKE_TRY(file.Commit());
  return contents;
}

absl::StatusOr<v1::BackupContents> RestorePool(BrokerConnection& connection, StoreAccess& store,
                                               const std::filesystem::path& path) {
  ENCKE_ASSIGN(const BackupReader file, BackupReader::Open(path));
  v1::RestoreRequest request;
  request.set_restore(RandomId());
  const auto send = [&] {
    return connection.Invoke<v1::RestoreReply>({"Restore"}, request).status();
  };
  // A request with no tuples only checks that the pool would accept the restore.
  ENCKE_TRY(send());
  const auto put_buffers = [&](transport::TransferClient& client, const v1::Endpoint& node) {
    return file.ForEach([&](v1::BackupFrame& frame, const transport::FileRange& bytes) {
      if (!frame.has_buffer()) return absl::OkStatus();
      return PutIfAbsent(client, node, frame.buffer().buffer(), bytes);
    });
  };
  ENCKE_TRY(Annotate(store.WithStore(put_buffers), "cannot send to the broker's store"));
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
