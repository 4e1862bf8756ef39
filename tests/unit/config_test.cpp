#include "config/options.h"
#include "config/path_pattern.h"
#include "config/text.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

// The value as the table prints it back, or the message.
std::string parsed(const char* key, const std::string& value) {
  const Option& option = *find_option(key);
  Settings settings;
  const std::string problem = option.apply(option.variable(), value, settings);
  return problem.empty() ? option.text(settings) : problem;
}

}  // namespace

TEST_CASE("values are read as people type them") {
  const std::vector<std::array<const char*, 3>> cases{{"limit", "512M", "512M"},
                                                      {"limit", "512mb", "512M"},
                                                      {"limit", " '512 MiB'\r", "512M"},
                                                      {"limit", "\"512Mi\"", "512M"},
                                                      {"limit", "1.5G", "1536M"},
                                                      {"limit", ".5t", "512G"},
                                                      {"limit", "4194304", "4M"},
                                                      {"limit", "80 %", "80%"},
                                                      {"limit", "12.5%", "12.5%"},
                                                      {"limit", "NONE", "none"},
                                                      {"limit", "", "none"},
                                                      {"cache_limit", "0", "0"},
                                                      {"cache_limit", "Auto", "auto"},
                                                      {"cache_limit", "off", "none"},
                                                      {"pinned_cache_limit", "25%", "25%"},
                                                      {"segment_size", "3M", "4M"},
                                                      {"pool", "Observe", "observe"},
                                                      {"pool", "0", "off"},
                                                      {"strict", "TRUE", "on"},
                                                      {"log", "WARNING", "warn"},
                                                      {"idle_release", "1.5 min", "90s"},
                                                      {"idle_release", "250MS", "250ms"},
                                                      {"idle_release", "never", "off"},
                                                      {"report_every", "5", "5s"},
                                                      {"signal", "sigusr1", "USR1"},
                                                      {"signal", "12", "USR2"},
                                                      {"signal", "SIGRTMIN + 3", "RTMIN+3"},
                                                      {"preallocate", "8X16m, 64 x 4k", "8x16M,64x4K"},
                                                      {"preallocate", "4G", "4G"},
                                                      {"report", "Out/A b.json\r", "Out/A b.json"},
                                                      {"report", "OFF", "off"}};
  for (const auto& [key, value, expected] : cases) CHECK(parsed(key, value) == expected);
}

TEST_CASE("a bad value gets its cause, its variable and what is accepted") {
  const std::vector<std::array<const char*, 3>> cases{{"limit", "1,5G", "ambiguous"},
                                                      {"limit", "-1", "negative"},
                                                      {"limit", "0", "could mean"},
                                                      {"limit", "512", "unit"},
                                                      {"limit", "0.8", "fraction"},
                                                      {"limit", "101%", "over 100%"},
                                                      {"limit", "99999999999999999999999", "too large"},
                                                      {"limit", "16777216T", "too large"},
                                                      {"limit", "1e9", "unknown unit"},
                                                      {"limit", "1.2.3G", "unknown unit"},
                                                      {"segment_size", "5G", "out of range"},
                                                      {"segment_size", "50%", "unknown unit"},
                                                      {"pool", "maybe", "known word"},
                                                      {"idle_release", "0", "could mean"},
                                                      {"idle_release", "3 days", "unknown unit"},
                                                      {"signal", "KILL", "not a signal"},
                                                      {"signal", "11", "not a signal"},
                                                      {"signal", "RTMAX-54", "not a signal"},
                                                      {"preallocate", "1,5G", "ambiguous"},
                                                      {"preallocate", "0x4K", "empty"},
                                                      {"preallocate", "9999999x1P", "too large"},
                                                      {"report", "a%z", "%z"},
                                                      {"report", "%q{A", "%q"},
                                                      {"trace", "stdout", "belongs to the program"}};
  for (const auto& [key, value, cause] : cases) {
    const std::string message = parsed(key, value);
    INFO(message);
    CHECK(message.starts_with("CUPOOL_" + to_upper(key)));
    CHECK(message.find(cause) != std::string::npos);
    CHECK(message.find("it accepts") != std::string::npos);
  }
}

TEST_CASE("every default reads back as itself") {
  for (const Option& option : options())
    CHECK(parsed(std::string(option.key).c_str(), option.text({})) == option.text({}));
}

TEST_CASE("an unknown name gets the nearest, and the rest still applies") {
  const std::array<const char*, 5> environment{"CUPOOL_SEGMENTSIZE=4M", "cupool_limit=1G",
                                               "CUPOOL_FREE=fence", "OTHER=1", nullptr};
  const LoadedSettings loaded = load_settings(environment.data());
  REQUIRE(loaded.problems.size() == 2);
  CHECK(loaded.problems[0].ends_with("CUPOOL_SEGMENT_SIZE"));
  CHECK(loaded.problems[1].ends_with("CUPOOL_LIMIT"));
  CHECK(loaded.settings.free == FreeMode::fence);
}

TEST_CASE("path patterns") {
  CHECK(expand_pattern("%n-%h-%p-%r-%%-%q{NOT_SET_ANYWHERE}", {"a/b", "host", 12, 3}) == "a_b-host-12-3-%-");
  CHECK(tag_path("a.b/c.json", "1") == "a.b/c.1.json");
  CHECK(tag_path("a.b/.c", "1") == "a.b/.c.1");
  CHECK(printable("a\x1b[2J\xc2\x9b\xc3\xa9") == "a?[2J?\xc3\xa9");
}
