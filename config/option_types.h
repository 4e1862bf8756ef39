// The kinds of value an option can take: what each accepts, and how it parses and prints.
#pragma once

#include <array>
#include <charconv>

#include "config/options.h"
#include "config/path_pattern.h"
#include "config/text.h"
#include "config/values.h"

namespace cupool::option_types {

struct Switch {
  static std::string accepts() { return "on or off"; }
  static bool parse(std::string_view text) {
    if (!means_on(text) && !means_off(text)) throw BadValue("is not a known word");
    return means_on(text);
  }
  static std::string text(bool value) { return value ? "on" : "off"; }
  static std::string json(bool value) { return value ? "true" : "false"; }
};

// `Words` lists the names of `Enum` in order.
template <typename Enum, const auto& Words>
struct Choice {
  static std::string accepts() {
    std::string list(Words.front());
    for (std::size_t at = 1; at < Words.size(); ++at) {
      list += (at + 1 == Words.size() ? " or " : ", ") + std::string(Words.at(at));
    }
    return list;
  }
  static Enum parse(std::string_view text) {
    std::string word = to_lower(text);
    if (word == "warning") word = "warn";
    if (word == "err") word = "error";
    for (std::size_t at = 0; at < Words.size(); ++at) {
      const std::string_view known = Words.at(at);
      if (word == known || (means_on(word) && means_on(known)) || (means_off(word) && means_off(known))) {
        return static_cast<Enum>(at);
      }
    }
    throw BadValue("is not a known word");
  }
  static std::string text(Enum value) { return std::string(Words.at(static_cast<std::size_t>(value))); }
  static std::string json(Enum value) { return json_string(text(value)); }
};

struct SegmentSize {
  static std::string accepts() { return "a size from 2M to 4G, such as 64M"; }
  static Bytes parse(std::string_view text) {
    const Bytes bytes = parse_size(text);
    if (bytes < kPage || bytes > kMaxCarvedSegment) throw BadValue("is out of range");
    return round_up(bytes, kPage);
  }
  static std::string text(Bytes value) { return format_size(value); }
  static std::string json(Bytes value) { return std::to_string(value); }
};

// A limit that admits no segment is a mistake.
struct Limit {
  using Value = std::optional<Quota>;
  static std::string accepts() { return "a size from 2M such as 1.5G, a share such as 80%, or none"; }
  static bool means_none(std::string_view text) {
    return text != "0" && (means_off(text) || to_lower(text) == "unlimited");
  }
  static Quota parse_from(Bytes smallest, std::string_view text) {
    const Quota quota = parse_quota(text);
    if (!quota.percent && quota.bytes != 0 && quota.bytes < smallest)
      throw BadValue("is too small (is the unit missing?)");
    return quota;
  }
  static Value parse(std::string_view text) {
    if (means_none(text)) return std::nullopt;
    const Quota quota = parse_from(kPage, text);
    if (quota.percent ? *quota.percent == 0 : quota.bytes == 0)
      throw BadValue("could mean no limit or no memory");
    return quota;
  }
  static std::string text(const Value& value) { return value ? format_quota(*value) : "none"; }
  static std::string json(const Value& value) {
    if (!value) return "null";
    return value->percent ? json_string(text(value)) : std::to_string(value->bytes);
  }
};

// No value is auto, and none is a limit that nothing reaches.
struct CacheLimit {
  using Value = std::optional<Quota>;
  static std::string accepts() { return "auto, 0, a size such as 1.5G, a share such as 80%, or none"; }
  static Value parse(std::string_view text) {
    if (to_lower(text) == "auto") return std::nullopt;
    return Limit::means_none(text) ? Quota{kUnlimited, {}} : Limit::parse_from(kKiB, text);
  }
  static Value as_limit(const Quota& quota) { return quota.bytes == kUnlimited ? Value() : quota; }
  static std::string text(const Value& value) { return value ? Limit::text(as_limit(*value)) : "auto"; }
  static std::string json(const Value& value) {
    return value ? Limit::json(as_limit(*value)) : json_string("auto");
  }
};

struct Share {
  static std::string accepts() { return "a share such as 95%"; }
  static double parse(std::string_view text) {
    if (!text.ends_with('%')) throw BadValue("has no percent sign");
    return parse_quota(text).percent.value_or(0);
  }
  static std::string text(double value) { return format_quota({0, value}); }
  static std::string json(double value) { return json_string(text(value)); }
};

struct Threads {
  using Value = std::optional<unsigned>;
  // Far more than any link needs.
  static constexpr unsigned kMost = 256;

  static std::string accepts() { return "auto, a number up to " + std::to_string(kMost) + ", or off"; }
  static Value parse(std::string_view text) {
    if (means_off(text)) return 0;
    unsigned count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error == std::errc() && end == text.end() && count <= kMost) return count;
    if (to_lower(text) == "auto" || means_on(text)) return std::nullopt;
    throw BadValue("is not a number of threads");
  }
  static std::string text(Value value) {
    if (!value) return "auto";
    return *value == 0 ? "off" : std::to_string(*value);
  }
  static std::string json(Value value) { return json_string(text(value)); }
};

struct Batches {
  using Value = std::vector<BlockBatch>;
  static std::string accepts() { return "a size such as 4G, blocks such as 8x16M,64x4K, or none"; }
  static Value parse(std::string_view text) { return means_off(text) ? Value() : parse_batches(text); }
  static std::string text(const Value& value) { return value.empty() ? "none" : format_batches(value); }
  static std::string json(const Value& value) { return value.empty() ? "null" : json_string(text(value)); }
};

struct Duration {
  static std::string accepts() { return "a time such as 500ms, 10s or 2min, or off"; }
  static Interval parse(std::string_view text) {
    if (text != "0" && (means_off(text) || to_lower(text) == "never")) return std::nullopt;
    return parse_duration(text);
  }
  static std::string text(const Interval& value) { return value ? format_duration(*value) : "off"; }
  static std::string json(const Interval& value) {
    return value ? json_number(std::chrono::duration<double>(*value).count()) : "null";
  }
};

template <bool kStderrAllowed>
struct Path {
  static std::string accepts() {
    return std::string("a path with any of %n %p %h %r %q{VAR} %%, ") + (kStderrAllowed ? "stderr, " : "") +
           "or off";
  }
  static std::string parse(std::string_view text) {
    if (means_off(text)) return "";
    if (means_on(text)) return kStderrAllowed ? kDefaultReportName : kDefaultTraceName;
    const std::string word = to_lower(text);
    if (word == "stdout" || word == "-" || (word == "stderr" && !kStderrAllowed)) {
      throw BadValue("is a stream that belongs to the program");
    }
    expand_pattern(text, {});
    return word == "stderr" ? word : std::string(text);
  }
  static std::string text(const std::string& value) { return value.empty() ? "off" : value; }
  static std::string json(const std::string& value) { return json_string(text(value)); }
};

struct Signal {
  static std::string accepts() { return "a name such as USR1 or RTMIN+3, its number, or off"; }
  static ReportSignal parse(std::string_view text) {
    return {means_off(text) ? 0 : parse_signal(text), true};
  }
  static std::string text(ReportSignal value) {
    return value.number != 0 ? format_signal(value.number) : "off";
  }
  static std::string json(ReportSignal value) { return json_string(text(value)); }
};

}  // namespace cupool::option_types
