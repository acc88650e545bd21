#pragma once

/// Marks the names that the shared library exports.
#define EAVES_API __attribute__((visibility("default")))
