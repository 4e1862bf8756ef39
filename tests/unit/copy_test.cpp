#include <set>

#include "shim/copy/copy.h"
#include "shim/copy/race.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

// Runs copies of one byte and gives the share of the best possible time that they took.
double time_against_best(Race& race, Nanoseconds by_driver, Nanoseconds staged, int copies = 2000) {
  Nanoseconds total = 0;
  for (int copy = 0; copy < copies; ++copy) {
    const Race::Choice choice = race.choose(1, false);
    const Nanoseconds time = choice.route == Route::staged ? staged : by_driver;
    if (choice.timed) race.note(choice.route, 1, time);
    total += time;
  }
  return static_cast<double>(total) / copies / static_cast<double>(std::min(by_driver, staged));
}

std::set<std::pair<Address, Address>> byte_pairs(const Copy& copy) {
  std::set<std::pair<Address, Address>> pairs;
  for (Bytes at = 0; at < copy.extent.bytes(); ++at) {
    const Bytes x = at % copy.extent.width;
    const Bytes y = at / copy.extent.width % copy.extent.height;
    const Bytes z = at / copy.extent.width / copy.extent.height;
    pairs.emplace(copy.host.at(x, y, z), copy.device.at(x, y, z));
  }
  return pairs;
}

}  // namespace

TEST_CASE("trying the slower way adds little, whichever it is") {
  for (const Nanoseconds slower : {120U, 200U, 1000U}) {
    Race staging_wins;
    Race driver_wins;
    CHECK(time_against_best(staging_wins, slower, 100) < 1.03);
    CHECK(time_against_best(driver_wins, 100, slower) < 1.03);
  }
}

TEST_CASE("the driver gets the second copy only if staging was slow enough to lose") {
  const auto second_route = [](Bytes bytes_per_ns, bool fresh_pages) {
    Race race;
    REQUIRE(race.choose(kMiB, fresh_pages).route == Route::staged);
    race.note(Route::staged, kMiB, kMiB / bytes_per_ns);
    return race.choose(kMiB, fresh_pages).route;
  };
  CHECK(second_route(32, false) == Route::staged);
  CHECK(second_route(8, false) == Route::driver);
  CHECK(second_route(8, true) == Route::staged);
  CHECK(second_route(2, true) == Route::driver);
}

TEST_CASE("a trial of several copies finds a way that is faster only once it is warm") {
  constexpr unsigned kTrialLength = 3;
  Race race;
  Route last = Route::staged;
  for (int copy = 0; copy < 10; ++copy) {
    const Route route = race.choose(1, false, kTrialLength).route;
    const Nanoseconds by_driver = last == Route::driver ? 80 : 140;
    race.note(route, 1, route == Route::staged ? 100 : by_driver);
    last = route;
  }
  CHECK(last == Route::driver);
}

TEST_CASE("the race follows a change of the faster way") {
  Race race;
  for (int change = 0; change < 2; ++change) {
    time_against_best(race, 100, 300);
    CHECK(time_against_best(race, 100, 300) < 1.03);
    time_against_best(race, 100, 30);
    CHECK(time_against_best(race, 100, 30) < 1.03);
  }
}

TEST_CASE("one good trial ends the driver's lead after a disturbed start") {
  Race race;
  race.note(Route::staged, 1, 200);
  race.note(Route::driver, 1, 100);
  REQUIRE(race.choose(1, false).route == Route::driver);
  race.note(Route::staged, 1, 60);
  CHECK(race.choose(1, false).route == Route::staged);
}

TEST_CASE("chunks cover each byte of a box once") {
  const Extent extent{7, 5, 3};
  for (const Bytes pitch : {7U, 9U}) {
    for (const Bytes rows : {5U, 6U}) {
      const Copy copy{Direction::to_host, {1000, pitch, rows}, {5000, 7, 5}, extent};
      for (Bytes most = 1; most <= extent.bytes() + 1; ++most) {
        const Chunks chunks(copy.simplified(), most);
        std::set<std::pair<Address, Address>> covered;
        Bytes bytes = 0;
        for (std::uint64_t number = 0; number < chunks.count(); ++number) {
          REQUIRE(chunks.at(number).extent.bytes() <= most);
          bytes += chunks.at(number).extent.bytes();
          covered.merge(byte_pairs(chunks.at(number)));
        }
        REQUIRE(bytes == extent.bytes());
        REQUIRE(covered == byte_pairs(copy));
      }
    }
  }
}

TEST_CASE("no chunk is small enough to go the way of kernels") {
  for (const Extent extent :
       {Extent{16 * kMiB + 1}, Extent{4 * kKiB, 1025}, Extent{2 * kMiB + 4, 3}, Extent{kKiB, 16, 257}}) {
    const Side side{0, extent.width + 8, extent.height + 1};
    const Chunks chunks({Direction::to_device, side, side, extent}, kMiB);
    for (std::uint64_t number = 0; number < chunks.count(); ++number)
      REQUIRE(chunks.at(number).extent.bytes() >= kMiB / 2);
  }
}
