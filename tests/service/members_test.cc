#include "service/members.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

namespace epochcast::service {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Members, ReadsNamesIpv4AndIpv6AndSortsByName) {
  const auto members = ParseMembers("n3=[fe80::1%eth0]:3, n1 = db-1.example.com:1,\r\n n2=10.0.0.2:65535,");
  ASSERT_EQ(members.status(), absl::OkStatus());
  EXPECT_THAT(*members, ElementsAre(Member{"n1", {"db-1.example.com", 1}}, Member{"n2", {"10.0.0.2", 65535}},
                                    Member{"n3", {"fe80::1%eth0", 3}}));
  EXPECT_EQ(members->back().address.ToString(), "[fe80::1%eth0]:3");
}

TEST(Members, EachMistakeGetsItsCause) {
  const std::pair<std::string, std::string> mistakes[] = {
      {" , ", "1 to 9 members, and one more while one is replaced, not 0"},
      {"a=h:1,b=h:2,c=h:3,d=h:4,e=h:5,f=h:6,g=h:7,h=h:8,i=h:9,j=h:10,k=h:11", "not 11"},
      {"host:7501", "is not NAME=HOST:PORT"},
      {"=host:7501", "the name \"\""},
      {"n\x1b=host:7501", "the name \"n\\x1b\""},
      {std::string(64, 'n') + "=host:7501", "1 to 63"},
      {"n1=host", "for n1, the address \"host\" has no port"},
      {"n1=[::1]", "has no port"},
      {"n1=:7501", "has no host"},
      {"n1=::1:7501", "IPv6 address in brackets"},
      {"n1=[host]:7501", "no IPv6 address in its brackets"},
      {"n1=http://host:7501", "is a URL"},
      {"n1=host:0", "port from 1 to 65535"},
      {"n1=host:65536", "port from 1 to 65535"},
      {"n1=host:+1", "port from 1 to 65535"},
      {"n1=a:1,n1=b:1", "n1 is listed twice"},
      {"n1=a:1,n2=A:01", "n1 and n2 have the same address"},
  };
  for (const auto& [text, cause] : mistakes) {
    const absl::Status status = ParseMembers(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(std::string(status.message()), HasSubstr(cause)) << text;
  }
}

class Typist {
 public:
  explicit Typist(uint64_t seed) : random_(seed) {}

  std::vector<Member> Members() {
    std::vector<Member> members(1 + random_() % 9);
    for (size_t i = 0; i < members.size(); ++i) {
      members[i] = {absl::StrCat(i, OneOf({"", "n", "-East.1", "_x"})),
                    {OneOf({"localhost", "a-b.example.com", "10.0.0.1", "::1", "2001:db8::7"}),
                     static_cast<uint16_t>(1 + i + 10 * (random_() % 6000))}};
    }
    return members;
  }

  std::string Type(std::vector<Member> members) {
    std::ranges::shuffle(members, random_);
    std::string text = OneOf({"", " ", "\n"});
    for (const Member& member : members) {
      absl::StrAppend(&text, member.name, OneOf({"=", " = ", "= "}), member.address.ToString(),
                      OneOf({",", ", ", " , ", " ", "\r\n", ",\n\t"}));
    }
    return text;
  }

  std::string Mistype(std::string text) {
    text.replace(random_() % text.size(), random_() % 3, OneOf({"", "=", ":", "[", "]", ",", "%", "\xff", {'\0'}}));
    return text;
  }

 private:
  std::string OneOf(const std::vector<std::string>& choices) { return choices[random_() % choices.size()]; }

  std::mt19937_64 random_;
};

TEST(Members, OrderAndSpacingChangeNothing) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    Typist typist(seed);
    const std::vector<Member> members = typist.Members();
    const std::string text = typist.Type(members);
    ASSERT_EQ(ParseMembers(text).value_or(std::vector<Member>()), members) << "seed " << seed << ": " << text;
  }
}

TEST(Members, ASlipIsRefusedInPrintableWordsOrReadsBackTheSame) {
  int refused = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    Typist typist(seed);
    const auto members = ParseMembers(typist.Mistype(typist.Type(typist.Members())));
    if (members.ok()) {
      ASSERT_EQ(ParseMembers(typist.Type(*members)), members) << "seed " << seed;
    } else {
      ++refused;
      ASSERT_TRUE(std::ranges::none_of(members.status().message(), [](unsigned char c) { return c < ' '; })) << seed;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace epochcast::service
