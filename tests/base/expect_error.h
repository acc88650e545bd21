#pragma once

#include <gmock/gmock.h>

#include "eaves/error.h"

namespace eaves {

inline void PrintTo(const Error& error, std::ostream* out) { *out << error.what(); }

/// Matches a function that throws an Error of this kind, whose message holds these words.
inline auto Fails(ErrorKind kind, const std::string& words) {
  return testing::Throws<Error>(testing::AllOf(testing::Property("kind", &Error::kind, kind),
                                               testing::Property("message", &Error::what, testing::HasSubstr(words))));
}

}  // namespace eaves

#define EXPECT_ERROR(statement, kind, words) \
  EXPECT_THAT([&] { statement; }, ::eaves::Fails(::eaves::ErrorKind::kind, words))
