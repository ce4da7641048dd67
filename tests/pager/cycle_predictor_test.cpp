#include "pager/cycle_predictor.hpp"

#include <array>
#include <random>
#include <string>

#include <gtest/gtest.h>

namespace ferry::detail {
namespace {

/// Subjects are letters.
class Predictions : public ::testing::Test {
 protected:
  CyclePredictor::Subject& subject(char letter) {
    return subjects.at(static_cast<std::size_t>(letter - 'a'));
  }

  void use(const std::string& letters) {
    for (const char letter : letters) predictor.record(subject(letter), 10, subjects.size());
  }

  std::string predicted() {
    std::string letters;
    for (std::size_t step = 0; step < predictor.period(); ++step) {
      const CyclePredictor::Subject* next = predictor.ahead(step);
      letters += next ? static_cast<char>('a' + (next - subjects.data())) : '-';
    }
    return letters;
  }

  std::array<CyclePredictor::Subject, 26> subjects;
  CyclePredictor predictor;
};

TEST_F(Predictions, ACycleIsKnownFromItsFirstRepeat) {
  use("abcd");
  EXPECT_EQ(predicted(), "");
  use("a");
  EXPECT_EQ(predicted(), "bcda");
  EXPECT_EQ(predictor.period_bytes(), 40);
  EXPECT_EQ(predictor.distance(subject('d')), 2);
  EXPECT_EQ(predictor.distance(subject('z')), CyclePredictor::never);
  predictor.forget(subject('c'));
  EXPECT_EQ(predicted(), "b-da");
}

TEST_F(Predictions, SomethingMayComeTwiceInACycle) {
  use("abcad"
      "abcad"
      "abca");
  EXPECT_EQ(predicted(), "dabca");
}

TEST_F(Predictions, WhatDropsOutOfTheCycleIsNotPredicted) {
  use("xyz"
      "abc"
      "abc"
      "a");
  EXPECT_EQ(predicted(), "bca");
  EXPECT_EQ(predictor.distance(subject('x')), CyclePredictor::never);
}

TEST_F(Predictions, ChanceIsNotTakenForOrderAndOrderIsFoundAgain) {
  std::mt19937 random(1);
  int trusted = 0;
  for (int i = 0; i < 10'000; ++i) {
    use(std::string(1, static_cast<char>('a' + random() % 26)));
    if (predictor.period() > 0) ++trusted;
  }
  EXPECT_LT(trusted, 200);
  for (int i = 0; i < 2000; ++i) use("abcde");  // Longer than the history.
  EXPECT_EQ(predicted(), "abcde");
}

}  // namespace
}  // namespace ferry::detail
