pub(crate) mod cli;
pub(crate) mod families;
pub(crate) mod library;
pub(crate) mod series;
