#include "pager/cycle_predictor.hpp"

#include <array>
#include <random>
#include <string>

#include <gtest/gtest.h>

namespace ferry::detail {
namespace {

/// Subjects are letters.
class Forecasts : public ::testing::Test {
 protected:
  CyclePredictor::Subject& subject(char letter) {
    return subjects.at(static_cast<std::size_t>(letter - 'a'));
  }

  void use(const std::string& letters) {
    for (const char letter : letters) forecast.record(subject(letter), 10, subjects.size());
  }

  std::string foreseen() {
    std::string letters;
    for (std::size_t step = 0; step < forecast.period(); ++step) {
      const CyclePredictor::Subject* next = forecast.ahead(step);
      letters += next ? static_cast<char>('a' + (next - subjects.data())) : '-';
    }
    return letters;
  }

  std::array<CyclePredictor::Subject, 26> subjects;
  CyclePredictor forecast;
};

TEST_F(Forecasts, ACycleIsKnownFromItsFirstRepeat) {
  use("abcd");
  EXPECT_EQ(foreseen(), "");
  use("a");
  EXPECT_EQ(foreseen(), "bcda");
  EXPECT_EQ(forecast.period_bytes(), 40);
  EXPECT_EQ(forecast.distance(subject('d')), 2);
  EXPECT_EQ(forecast.distance(subject('z')), CyclePredictor::never);
  forecast.forget(subject('c'));
  EXPECT_EQ(foreseen(), "b-da");
}

TEST_F(Forecasts, SomethingMayComeTwiceInACycle) {
  use("abcad"
      "abcad"
      "abca");
  EXPECT_EQ(foreseen(), "dabca");
}

TEST_F(Forecasts, WhatDropsOutOfTheCycleIsNotForeseen) {
  use("xyz"
      "abc"
      "abc"
      "a");
  EXPECT_EQ(foreseen(), "bca");
  EXPECT_EQ(forecast.distance(subject('x')), CyclePredictor::never);
}

TEST_F(Forecasts, ChanceIsNotTakenForOrderAndOrderIsFoundAgain) {
  std::mt19937 random(1);
  int trusted = 0;
  for (int i = 0; i < 10'000; ++i) {
    use(std::string(1, static_cast<char>('a' + random() % 26)));
    if (forecast.period() > 0) ++trusted;
  }
  EXPECT_LT(trusted, 200);
  for (int i = 0; i < 2000; ++i) use("abcde");  // Longer than the history.
  EXPECT_EQ(foreseen(), "abcde");
}

}  // namespace
}  // namespace ferry::detail
