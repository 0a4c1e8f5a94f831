//! The integration tests: one binary, with a module for each topic.

mod built_in_models;
mod censoring;
mod cli_snapshots;
mod comparison;
mod damaged_files;
mod documentation;
mod files;
mod formats;
mod global_search;
mod groups;
mod inference;
mod integrals;
mod missing_values;
mod mixtures;
mod name_resolution;
mod prediction;
mod regression;
mod reliability;
mod reports;
mod saved_fits;
mod search_outcomes;
mod support;
mod tables;
mod text_comparisons;
mod weights;
mod wide_models;
