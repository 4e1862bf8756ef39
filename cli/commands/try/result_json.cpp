#include "cli/commands/try/result_json.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/commands/try/wording.h"
#include "config/text.h"
#include "pool/formats/json_writer.h"

namespace cupool::cli::trying {
namespace {

// Schema 1 has neither files nor a metric.
constexpr int kSchema = 2;

// Each in the order of its enumeration.
constexpr std::array kOutcomes{"interrupted", "fails_bare", "fails",         "output_differs",
                               "unused",      "faster",     "no_difference", "slower"};
constexpr std::array kAgreements{"empty", "same", "reordered", "varies", "differs"};
constexpr std::array kFileAgreements{"same", "varies", "irregular", "unread", "differs", "missing", "extra"};
constexpr std::array kLaunches{"direct", "ranks_wrapped", "launcher_wrapped"};
constexpr std::array kGpuMeasures{"unknown", "by_process", "by_card"};

template <typename Names, typename Enum>
std::string_view name_in(const Names& names, Enum value) {
  return names.at(static_cast<std::size_t>(value));
}

void write_list(JsonWriter& json, std::string_view key, const Strings& items) {
  json.key(key).open_array();
  for (const std::string& item : items) json.value(item);
  json.close_array();
}

void write_example(JsonWriter& json, const std::optional<Difference>& example) {
  if (example)
    json.field("line", example->line).field("bare", example->bare).field("preloaded", example->preloaded);
}

void write_agreement(JsonWriter& json, std::string_view key, const Agreement& agreement) {
  write_example(json.key(key).open_object().field("agreement", name_in(kAgreements, agreement.kind)),
                agreement.example);
  json.close_object();
}

void write_files(JsonWriter& json, const FileAgreements& files) {
  json.field("files_complete", files.complete).key("files").open_array();
  for (const FileAgreement& file : files.each) {
    json.open_object().field("path", file.path).field("agreement", name_in(kFileAgreements, file.kind));
    write_example(json, file.example);
    json.close_object();
  }
  json.close_array();
}

void write_run(JsonWriter& json, const Run& run) {
  json.open_object().field("seconds", run.seconds).field("status", run.status);
  json.field("host_bytes", run.peaks.host).field("gpu_bytes_by_process", run.peaks.gpu_by_process);
  json.field("gpu_bytes_by_card", run.peaks.gpu_by_card).field("saw_cupool_work", run.saw_cupool_work);
  if (run.metric) json.field("metric", run.metric);
  json.close_object();
}

void write_series(JsonWriter& json, const Trial& trial, const Series& series, const Assessment& assessment) {
  json.open_object().field("name", series.name).field("job_line", series.job_line);
  write_list(json, "gives_up", series.gives_up);
  json.field("seconds", series.timed() ? std::optional(typical(series.times())) : std::nullopt);
  if (series.timed() && trial.is_judged_by_metric()) json.field("metric", typical(series.metrics()));
  if (&series != &trial.bare()) {
    const std::optional<Timing>& timing = assessment.timing;
    json.field("verdict", name_in(kOutcomes, assessment.outcome));
    json.field("speedup", timing ? std::optional(timing->speedup) : std::nullopt);
    json.field("noise", timing ? std::optional(timing->noise) : std::nullopt);
  }
  json.field("peak_gpu_bytes", assessment.peak_gpu.bytes)
      .field("peak_host_bytes", assessment.peak_host.bytes);
  if (series.timed() && trial.bare().timed()) {
    write_agreement(json, "stdout", series.output);
    write_agreement(json, "stderr", series.error_output);
  }
  if (series.files) write_files(json, *series.files);
  write_list(json, "last_words", series.last_words);
  json.key("runs").open_array();
  for (const Run& run : series.runs) write_run(json, run);
  json.close_array().close_object();
}

using Document = nlohmann::json;

template <typename Enum, typename Names>
Enum read_name(const Names& names, const Document& value) {
  const auto name = value.get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::runtime_error(excerpt(name) + " means nothing here");
  return static_cast<Enum>(found - names.begin());
}

template <typename Value>
std::optional<Value> read_optional(const Document& object, const char* key) {
  const Document& value = object.at(key);
  return value.is_null() ? std::nullopt : std::optional(value.get<Value>());
}

std::optional<Difference> read_example(const Document& saved) {
  if (!saved.contains("line")) return std::nullopt;
  return Difference{saved.at("line").get<std::uint64_t>(), read_optional<std::string>(saved, "bare"),
                    read_optional<std::string>(saved, "preloaded")};
}

Agreement read_agreement(const Document& mode, const char* key) {
  if (!mode.contains(key)) return {};
  return {read_name<Agreement::Kind>(kAgreements, mode.at(key).at("agreement")), read_example(mode.at(key))};
}

std::optional<FileAgreements> read_files(const Document& mode) {
  if (!mode.contains("files")) return std::nullopt;
  FileAgreements files{.complete = mode.at("files_complete").get<bool>()};
  for (const Document& file : mode.at("files")) {
    files.each.push_back({file.at("path").get<std::string>(),
                          read_name<FileAgreement::Kind>(kFileAgreements, file.at("agreement")),
                          read_example(file)});
  }
  return files;
}

std::optional<double> read_metric(const Document& run) {
  if (!run.contains("metric")) return std::nullopt;
  const auto time = run.at("metric").get<double>();
  if (!is_comparable(time)) throw std::runtime_error("a run's printed time is out of range");
  return time;
}

Run read_run(const Document& saved) {
  // From a nanosecond to thirty years, which keeps every sum and ratio finite.
  constexpr double kLongest = 1e9;
  const auto seconds = saved.at("seconds").get<double>();
  if (seconds < 1 / kLongest || seconds > kLongest) throw std::runtime_error("a run's time is out of range");
  return {seconds,
          saved.at("status").get<int>(),
          {read_optional<Bytes>(saved, "host_bytes"), read_optional<Bytes>(saved, "gpu_bytes_by_process"),
           read_optional<Bytes>(saved, "gpu_bytes_by_card")},
          saved.at("saw_cupool_work").get<bool>(),
          read_metric(saved)};
}

Trial read_trial(const Document& saved) {
  if (saved.at("schema") != 1 && saved.at("schema") != kSchema)
    throw std::runtime_error("it is from another version");
  Trial trial{read_name<Launch>(kLaunches, saved.at("launch")), saved.at("interrupted").get<bool>()};
  if (saved.contains("metric")) trial.metric = saved.at("metric").get<std::string>();
  for (const Document& mode : saved.at("modes")) {
    Series series{.name = mode.at("name").get<std::string>(),
                  .job_line = mode.at("job_line").get<std::string>(),
                  .gives_up = mode.at("gives_up").get<Strings>(),
                  .output = read_agreement(mode, "stdout"),
                  .error_output = read_agreement(mode, "stderr"),
                  .files = read_files(mode),
                  .last_words = mode.at("last_words").get<Strings>()};
    for (const Document& run : mode.at("runs")) series.runs.push_back(read_run(run));
    trial.series.push_back(std::move(series));
  }
  if (trial.series.size() < 2) throw std::runtime_error("it has no two modes to compare");
  return trial;
}

}  // namespace

std::string result_json(const Trial& trial, const Verdict& verdict) {
  const auto job_line = [&](std::optional<std::size_t> at) {
    return at ? std::optional(trial.series[*at].job_line) : std::nullopt;
  };
  JsonWriter json;
  json.open_object().field("schema", kSchema).field("verdict", name_in(kOutcomes, verdict.outcome()));
  json.field("summary", headline(trial, verdict));
  write_list(json, "caveats", caveats(trial, verdict));
  json.field("job_line", job_line(verdict.advised)).field("opt_in_job_line", job_line(verdict.opt_in));
  json.field("launch", name_in(kLaunches, trial.launch)).field("interrupted", trial.interrupted);
  if (trial.metric) json.field("metric", trial.metric);
  json.field("gpu_measure", name_in(kGpuMeasures, verdict.gpu_measure)).key("modes").open_array();
  for (std::size_t at = 0; at < trial.series.size(); ++at)
    write_series(json, trial, trial.series[at], verdict.assessments[at]);
  return json.close_array().close_object().text();
}

Trial read_result(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw Failure(printable(path) + ": " + errno_text(errno));
  try {
    return read_trial(Document::parse(file));
  } catch (const std::exception& error) {
    throw Failure(printable(path + ": not a result of cupool try --json: " + error.what()));
  }
}

}  // namespace cupool::cli::trying
