// Calls to the broker for which the caller's thread waits. Private to this folder.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "client/internal/broker_connection.h"

namespace encke::client {

template <typename Reply, typename Question>
absl::StatusOr<Reply> Ask(BrokerConnection& link, BrokerConnection::Call call, Question question) {
  call.request = std::make_shared<Question>(std::move(question));
  Reply reply;
  ENCKE_TRY(link.Ask(std::move(call), reply));
  return reply;
}

// Gives `take` each page of a list.
template <typename Question, typename Page, typename Take>
absl::Status AskPages(BrokerConnection& link, const char* method, Take take) {
  Question question;
  do {
    ENCKE_ASSIGN(Page page, Ask<Page>(link, {BrokerMethod(method)}, question));
    question.set_page_token(page.next_page_token());
    take(page);
  } while (!question.page_token().empty());
  return absl::OkStatus();
}

// A call with any number of replies, and no timeout. Destruction cancels it.
class ReplyStream {
 public:
  ReplyStream(BrokerConnection& link, BrokerConnection::Call call);
  ReplyStream(const ReplyStream&) = delete;
  ReplyStream& operator=(const ReplyStream&) = delete;
  ~ReplyStream() { connection_.Forget(call_); }

  // DEADLINE_EXCEEDED if none came, and UNAVAILABLE after the last.
  absl::StatusOr<std::string> Take(absl::Time deadline);
  // The broker has ended the call without an error.
  bool complete() const;

 private:
  class Mailbox;

  BrokerConnection& connection_;
  std::shared_ptr<Mailbox> mailbox_;
  uint64_t call_;
};

}  // namespace encke::client
