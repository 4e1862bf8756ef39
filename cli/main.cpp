// The command line. Only this file includes CLI11.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "cli/base/launch.h"
#include "cli/commands/commands.h"
#include "config/text.h"
#include "config/values.h"

namespace cupool::cli {
namespace {

constexpr const char* kFastHelp =
    "Same as --free defer --async on --fill none. Gives up: zeros in new blocks, hiding other blocks from an "
    "IPC importer, a free as a barrier for the host or between streams, kernel faults reported by a free, "
    "the default pool's attributes, and stream-ordered memory surviving a reset";

struct Arguments {
  std::map<std::string, std::string> settings;
  bool fast = false;
  bool json = false;
  bool markdown = false;
  TryOptions trial;
  ReplayOptions replay;
  ReportOptions report;
  DoctorOptions doctor;
  Strings pair;
  int pid = 0;
  std::string interval = "1s";
  unsigned count = 0;
};

void add_setting_flags(CLI::App& command, Arguments& arguments) {
  for (const Option& option : options()) {
    const auto store = [&arguments, &option](const std::string& value) {
      arguments.settings[std::string(option.key)] = value.empty() && option.is_switch ? "on" : value;
    };
    const std::string help =
        std::string(option.help) + " (" + option.accepts() + "; default " + option.text({}) + ")";
    CLI::Option* flag = command.add_option_function<std::string>(option.flag(), store, help);
    flag->type_name("VALUE")->group("Settings");
    if (option.is_switch) flag->expected(0, 1);
  }
  command.add_flag("--fast", arguments.fast, kFastHelp)->group("Settings");
}

// Flags go into the environment, where a program started later finds them.
Settings apply_settings(Arguments& arguments) {
  for (const auto& [key, value] : kFast) {
    if (arguments.fast) arguments.settings.try_emplace(key, value);
  }
  Strings problems;
  for (const auto& [key, value] : arguments.settings) {
    const Option& option = *find_option(key);
    Settings scratch;
    problems.push_back(option.apply(option.flag() + " (" + option.variable() + ")", value, scratch));
    if (problems.back().empty()) setenv(option.variable().c_str(), value.c_str(), 1);
  }
  const LoadedSettings loaded = load_settings(environ);
  problems.insert(problems.end(), loaded.problems.begin(), loaded.problems.end());
  std::string message;
  for (const std::string& problem : problems) {
    if (!problem.empty()) message += (message.empty() ? "" : "\ncupool: ") + problem;
  }
  if (!message.empty()) throw Failure(message);
  return loaded.settings;
}

CLI::App* add_trace_command(CLI::App& app, const char* name, const char* help, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("TRACE", arguments.replay.trace, "A cupool trace or an RMM log")->required();
  command->add_option("--capacity", arguments.replay.capacity,
                      "The device's memory, such as 80G (default 1T)");
  add_setting_flags(*command, arguments);
  return command;
}

CLI::App* add_process_command(CLI::App& app, const char* name, const char* help, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("PID", arguments.pid, "A process that runs under cupool")
      ->required()
      ->check(CLI::Range(1, std::numeric_limits<int>::max()));
  return command;
}

void add_try_command(CLI::App& app, Arguments& arguments) {
  TryOptions& trial = arguments.trial;
  CLI::App* command =
      app.add_subcommand("try",
                         "Run a program several times, bare and under cupool, and say whether cupool helps: "
                         "cupool try [flags] -- program [arguments]");
  command->add_option("--runs", trial.runs, "Timed runs of each mode")->capture_default_str();
  command->add_flag("--all", trial.all, "Also try the opt-in modes, and say what each gives up");
  command
      ->add_option("--ignore", trial.ignored,
                   "Do not compare lines of output that contain this; may be repeated")
      ->allow_extra_args(false);
  command
      ->add_option("--compare", trial.compared_paths,
                   "Also compare what is written to this file or folder; may be repeated")
      ->type_name("PATH")
      ->allow_extra_args(false);
  command
      ->add_option("--ignore-files", trial.ignored_files,
                   "Do not compare files or folders that match this; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  command
      ->add_option("--metric", trial.metric,
                   "Judge by a time that the program prints, as in 'solved in ([0-9.]+)'")
      ->type_name("REGEX");
  command->add_flag("--json", trial.json, "Print the result for a script");
  command->add_option("--from", trial.saved, "Run nothing, and show a result that --json saved")
      ->type_name("FILE");
  add_setting_flags(*command->prefix_command(), arguments);
}

void add_commands(CLI::App& app, Arguments& arguments) {
  add_try_command(app, arguments);
  CLI::App* run =
      app.add_subcommand("run", "Run a program under cupool: cupool run [flags] -- program [arguments]");
  add_setting_flags(*run->prefix_command(), arguments);

  CLI::App* config =
      app.add_subcommand("config", "Show the settings that the environment and the flags give");
  config->add_flag("--json", arguments.json, "Print the report's settings object");
  config->add_flag("--markdown", arguments.markdown, "Print the reference table");
  add_setting_flags(*config, arguments);

  add_trace_command(app, "replay", "Run a trace through the pool, with no GPU", arguments)
      ->add_flag("--json", arguments.replay.json, "Print the whole report");
  add_trace_command(app, "tune", "Replay a trace with other settings and recommend the best", arguments);

  CLI::App* report = app.add_subcommand("report", "Summarise a report, or tabulate several by rank");
  report->add_option("FILE", arguments.report.paths, "Reports, or folders of them")->required();
  report->add_option("--html", arguments.report.html, "Write an offline page")->type_name("PAGE");
  CLI::Option* check =
      report->add_flag("--check", arguments.report.check, "Exit with 1 on a violated invariant");
  report->add_flag("--leaks", arguments.report.leaks, "With --check, also on blocks live at exit")
      ->needs(check);
  app.add_subcommand("diff", "Compare two reports")
      ->add_option("REPORTS", arguments.pair)
      ->required()
      ->expected(2);

  add_process_command(app, "dump", "Make a running process write a report", arguments);
  add_process_command(app, "trim", "Make a running process empty its cache", arguments);
  CLI::App* watch = add_process_command(app, "watch", "Show a running process's memory live", arguments);
  watch->add_option("--interval", arguments.interval, "Time between updates (default 1s)");
  watch->add_option("--count", arguments.count, "Stop after this many updates");

  CLI::App* doctor =
      app.add_subcommand("doctor", "Check the driver, the devices, interception and a program");
  doctor->add_option("PROGRAM", arguments.doctor.program, "Explain why this program might not be pooled");
  doctor->add_flag("--bandwidth", arguments.doctor.bandwidth,
                   "Measure pageable, pinned and pooled pinned copies");
  doctor->add_option("--sizes", arguments.doctor.sizes, "Copy sizes (default 64K,4M,256M)")
      ->delimiter(',')
      ->allow_extra_args(false);
  doctor->add_flag("--probe", arguments.doctor.probe)->group("");
}

bool takes_a_program(std::string_view command) { return command == "run" || command == "try"; }

int dispatch(const CLI::App& command, Arguments& arguments, const Strings& after_dashes) {
  const std::string& name = command.get_name();
  if (takes_a_program(name)) {
    Strings program = command.remaining();
    program.insert(program.end(), after_dashes.begin(), after_dashes.end());
    if (!command.remaining().empty() && program[0].starts_with('-')) {
      throw Failure(printable(program[0]) + " is not a flag of cupool " + name + "; see cupool " + name +
                    " --help");
    }
    const Settings settings = apply_settings(arguments);
    return name == "run" ? run_preloaded(program) : try_program(settings, arguments.trial, program);
  }
  if (name == "config") {
    const ConfigFormat other = arguments.markdown ? ConfigFormat::markdown : ConfigFormat::text;
    return show_config(apply_settings(arguments), arguments.json ? ConfigFormat::json : other);
  }
  if (name == "replay") return replay(apply_settings(arguments), arguments.replay);
  if (name == "tune") return tune(apply_settings(arguments), arguments.replay);
  if (name == "report") return report(arguments.report);
  if (name == "diff") return diff(arguments.pair.at(0), arguments.pair.at(1));
  if (name == "dump") return dump(arguments.pid);
  if (name == "trim") return trim(arguments.pid);
  if (name == "watch") return watch(arguments.pid, arguments.interval, arguments.count);
  return doctor(arguments.doctor);
}

// Where the parser must stop: at "--", or else at a word after a switch that cannot be its value.
char** start_of_program(char** first, char** last) {
  char** dashes = std::find(first, last, std::string_view("--"));
  if (dashes != last) return dashes;
  char** bare_switch = std::adjacent_find(first, last, [](std::string_view flag, std::string_view word) {
    const auto named = [&](const Option& option) { return option.is_switch && option.flag() == flag; };
    return std::ranges::any_of(options(), named) && !word.starts_with('-') && !means_on(word) &&
           !means_off(word);
  });
  return bare_switch != last ? bare_switch + 1 : last;
}

int run_command_line(int count, char** words) {
  CLI::App app("A caching memory pool under unmodified CUDA programs", "cupool");
  app.set_version_flag("--version", "cupool " CUPOOL_VERSION);
  app.require_subcommand(1);
  Arguments arguments;
  add_commands(app, arguments);

  // The program's own arguments never reach the parser.
  const bool running = count > 1 && takes_a_program(words[1]);
  char** dashes = running ? start_of_program(words + 2, words + count) : words + count;
  if (count > 1 && words[1][0] != '-' &&
      app.get_subcommands([&](CLI::App* known) { return known->check_name(words[1]); }).empty())
    throw Failure(excerpt(words[1]) + " is not a command; see cupool --help");
  try {
    app.parse(static_cast<int>(dashes - words), words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitBadInput;
  }
  const CLI::App& command = *app.get_subcommands().front();
  const bool dashes_are_ours =
      dashes != words + count && std::string_view(*dashes) == "--" && command.remaining().empty();
  const int status = dispatch(command, arguments, Strings(dashes + (dashes_are_ours ? 1 : 0), words + count));
  if (!std::cout.flush()) throw Failure("cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace cupool::cli

int main(int count, char** words) {
  try {
    return cupool::cli::run_command_line(count, words);
  } catch (const std::exception& error) {
    std::cerr << "cupool: " << error.what() << '\n';
    const auto* failure = dynamic_cast<const cupool::cli::Failure*>(&error);
    return failure != nullptr ? failure->status : cupool::cli::kExitBadInput;
  }
}
