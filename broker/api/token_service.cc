#include "broker/api/token_service.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "base/ids.h"
#include "broker/access/authentication.h"
#include "broker/api/methods.h"
#include "broker/changes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

// Expired and revoked tokens count too, since they are kept to explain why they are refused.
constexpr size_t kMaxTokens = 100'000;
constexpr size_t kRecordsPerPage = 2000;
constexpr double kMaxLifetimeSeconds = 100.0 * 365 * 86400;

// A page token is the id of the last tuple listed. `add` takes a list and a tuple.
template <typename List, typename Add>
rpc::Acceptor PagedList(const tuplespace::Space& space, const char* type, Add add) {
  return Unary<v1::PageRequest>([&space, type, add](const StreamPtr& stream, const auto& page) {
    uint64_t after_id = 0;
    if (!page.page_token().empty() && !absl::SimpleAtoi(page.page_token(), &after_id)) {
      return stream->Finish(Invalid("page_token must be the next_page_token of an earlier page"));
    }
    v1::Template pattern;
    pattern.set_type(type);
    pattern.set_after_id(after_id);
    const std::vector<tuplespace::TuplePtr> tuples = space.Read(pattern, kRecordsPerPage);
    List list;
    for (const tuplespace::TuplePtr& tuple : tuples) add(list, *tuple);
    if (tuples.size() == kRecordsPerPage)
      list.set_next_page_token(absl::StrCat(tuples.back()->id()));
    Reply<List>(*stream, list);
  });
}

absl::Status CheckTokenRequest(const v1::CreateTokenRequest& request) {
  if (request.role() == v1::Token::ROLE_UNSPECIFIED || !v1::Token::Role_IsValid(request.role())) {
    return Invalid("a token's role is client, worker or admin");
  }
  if (!(request.lifetime_seconds() >= 0 && request.lifetime_seconds() <= kMaxLifetimeSeconds)) {
    return Invalid("a token lasts up to 100 years, or without --expires for ever");
  }
  if (request.name() == schema::kDefaultUser && request.role() == v1::Token::CLIENT) {
    return Invalid("`default` is the owner of the broker's socket; give the client another --name");
  }
  return request.name().empty() ? absl::OkStatus() : CheckName("the --name", request.name());
}

std::string DescribeToken(const v1::Token& token) {
  return absl::StrCat(absl::AsciiStrToLower(v1::Token::Role_Name(token.role())), " token ",
                      token.id(), token.name().empty() ? "" : " for ", token.name());
}

}  // namespace

TokenService::TokenService(const Parts& parts) : parts_(parts) {
  if (parts_.authority == nullptr) return;
  parts_.core.Replay(schema::kToken, [this](const tuplespace::Change& change) {
    if (Left(change)) --count_;
    if (!Written(change)) return;
    ++count_;
    parts_.authorizer->NoteToken(change.tuple->key(),
                                 ValidUntil(schema::Body<v1::Token>(*change.tuple)));
  });
}

void TokenService::StoreFirstAdmin() {
  if (parts_.authority == nullptr) return;
  const v1::Token& first = parts_.authority->first_admin();
  if (!parts_.core.space().Find(schema::kToken, first.id())) Store(first);
}

TokenService::~TokenService() {
  if (parts_.authorizer != nullptr) parts_.authorizer->ForgetTokens();
}

void TokenService::AddMethods(rpc::Methods& methods) {
  const auto answer = [this](const StreamPtr& stream, absl::StatusOr<v1::Token> token) {
    if (!token.ok()) return stream->Finish(token.status());
    token->clear_secret_hash();
    ReplyWhenDurable(parts_.journal, stream, std::move(token));
  };
  methods[Method("CreateToken")] =
      Unary<v1::CreateTokenRequest>([=, this](const StreamPtr& stream, const auto& asked) {
        answer(stream, Create(*stream, asked));
      });
  methods[Method("RevokeToken")] =
      Unary<v1::TokenName>([=, this](const StreamPtr& stream, const auto& name) {
        answer(stream, Revoke(*stream, name));
      });
  const tuplespace::Space& space = parts_.core.space();
  methods[Method("ListTokens")] =
      PagedList<v1::TokenList>(space, schema::kToken, [](auto& list, const v1::Tuple& tuple) {
        (*list.add_tokens() = schema::Body<v1::Token>(tuple)).clear_secret_hash();
      });
  methods[Method("ListAudit")] =
      PagedList<v1::AuditList>(space, schema::kAudit, [](auto& list, const v1::Tuple& tuple) {
        *list.add_records() = schema::Body<v1::AuditRecord>(tuple);
      });
}

absl::Status TokenService::CheckHasAuthority() const {
  if (parts_.authority != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this broker has no authority; run `encke init` with its --state, and start it again");
}

absl::StatusOr<v1::Token> TokenService::Create(const rpc::Stream& call,
                                               const v1::CreateTokenRequest& request) {
  ENCKE_TRY(CheckHasAuthority());
  ENCKE_TRY(parts_.journal.health());
  ENCKE_TRY(CheckTokenRequest(request));
  if (count_ >= kMaxTokens) {
    return absl::ResourceExhaustedError(absl::StrCat("the pool has made ", kMaxTokens, " tokens"));
  }
  v1::Token token =
      trust::MintToken(request.role(), request.name(), parts_.authority->certificate());
  // A token without a name is a new user.
  if (token.name().empty() && token.role() != v1::Token::WORKER) token.set_name(token.id());
  if (request.lifetime_seconds() > 0) {
    token.set_expires_unix_us(absl::ToUnixMicros(After(absl::Seconds(request.lifetime_seconds()))));
  }
  parts_.audit.Record(call.identity, call.origin, "create " + DescribeToken(token));
  Store(token);
  return token;
}

// This works even while commits fail: the token is refused at once, and saved as revoked later.
absl::StatusOr<v1::Token> TokenService::Revoke(const rpc::Stream& call, const v1::TokenName& name) {
  ENCKE_TRY(CheckHasAuthority());
  const tuplespace::TuplePtr stored = parts_.core.space().Find(schema::kToken, name.id());
  if (!stored)
    return absl::NotFoundError(
        "no token has that id; `encke token list` shows the ids of each name");
  auto token = schema::Body<v1::Token>(*stored);
  if (token.revoked_unix_us() != 0) return token;
  if (token.id() == call.identity.token) {
    return absl::FailedPreconditionError(
        "a token cannot revoke itself; create another for an admin, and revoke this one with that");
  }
  token.set_revoked_unix_us(absl::ToUnixMicros(Now()));
  parts_.audit.Record(call.identity, call.origin, "revoke " + DescribeToken(token));
  Store(token);
  return token;
}

void TokenService::Store(v1::Token token) {
  token.clear_text();
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kToken, token.id(), token);
  schema::SetField(tuple, token.role() == v1::Token::WORKER ? "worker" : schema::kUserField,
                   token.name());
  parts_.core.Commit(std::move(transaction));
}

}  // namespace encke::broker
