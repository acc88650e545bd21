#pragma once

#include "cli/arguments.h"

namespace eaves::cli {

void build_command(const Arguments& arguments);
void refit_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void explain_command(const Arguments& arguments);
void compare_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void extract_command(const Arguments& arguments);
void convert_command(const Arguments& arguments);

}  // namespace eaves::cli
