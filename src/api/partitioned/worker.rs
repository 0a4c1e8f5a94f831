//! One partition, which answers the client's requests.

use std::path::Path;
use std::sync::Arc;

use super::groups::encode_groups;
use super::plan::Plan;
use super::summary::{Summary, select_level_rows, select_rows};
use super::sums::compute_quantity;
use crate::api::model::Model;
use crate::data::{MemoryTable, ReadOptions, Source, Table};
use crate::design::frame::ModelFrame;
use crate::design::levels::ResolvedLevels;
use crate::error::{Error, UsageError};
use crate::fit::partitioned::protocol::{Message, Reply, Request};
use crate::fit::{Analysis, Options};

/// The worker's side of a [`PartitionTransport`](crate::data::PartitionTransport).
pub struct Partition {
    plan: Plan,
    model: Model,
    /// Absent if there are no rows.
    table: Option<Table<'static>>,
}

impl Partition {
    /// Reads `rows` as `plan`, from a [`Placement`](crate::data::Placement), requires.
    pub fn new(plan: &str, rows: Arc<dyn MemoryTable>) -> Result<Partition, Error> {
        let plan = serde_json::from_str::<Plan>(plan).ok();
        let plan =
            plan.filter(|plan| plan.version == env!("CARGO_PKG_VERSION")).ok_or(VERSION_ERROR)?;
        let model = Model::decode(&plan.model).or(Err(VERSION_ERROR))?;
        if rows.row_count() == 0 {
            return Ok(Partition { plan, model, table: None });
        }
        let read =
            ReadOptions { tables: vec![(Path::new("").into(), rows)], ..plan.to_read_options() };
        let source = Source::open(Path::new(""), &read)?;
        let requests = plan.bind(model.inner(), source.header())?.list_requests();
        Ok(Partition { table: Some(source.read(&requests)?), plan, model })
    }

    /// The reply to a request of `broadcast`.
    pub fn respond(&self, request: &[u8]) -> Result<Vec<u8>, Error> {
        let Some(table) = &self.table else { return Ok(Vec::new()) };
        let Message { levels, request } = serde_json::from_slice(request).or(Err(VERSION_ERROR))?;
        let options =
            if let Request::FitGroups(options) = &request { options } else { &self.plan.options };
        let analysis = self.bind(table, options, &levels)?;
        Ok(match &request {
            Request::Summarize => {
                let details = Summary::new(&analysis, self.plan.unit_column)?;
                Reply { numbers: Vec::new(), details }.encode()
            }
            _ if analysis.frame.row_count == 0 => Vec::new(),
            Request::FitGroups(_) => encode_groups(analysis.fit_groups()?),
            Request::Compute { setup, rule, point, quantity } => {
                compute_quantity(&analysis, setup, *rule, point, quantity)?
            }
            Request::Select(_) | Request::SelectLevels => return Err(VERSION_ERROR.into()),
        })
    }

    /// The indices of the rows that a request of `collect_rows` selects.
    pub fn select_rows(&self, request: &[u8]) -> Result<Vec<usize>, Error> {
        let Some(table) = &self.table else { return Ok(Vec::new()) };
        let Message { levels, request } = serde_json::from_slice(request).or(Err(VERSION_ERROR))?;
        let Request::Select(selection) = request else {
            return select_level_rows(&self.plan.bind(self.model.inner(), table.header())?, table);
        };
        select_rows(
            &self.bind(table, &self.plan.options, &levels)?.frame,
            self.plan.unit_column,
            selection,
        )
    }

    fn bind<'a>(
        &'a self,
        table: &'a Table,
        options: &'a Options,
        levels: &ResolvedLevels,
    ) -> Result<Analysis<'a>, Error> {
        let compiled = self.model.0.specialize(levels)?;
        let binding = self.plan.bind(compiled.model(), table.header())?;
        let columns = binding.list_column_names(table.header()).into();
        let frame = ModelFrame::new(compiled.model(), binding, table, None)?;
        Ok(Analysis { compiled, frame, options, columns })
    }
}

const VERSION_ERROR: UsageError = UsageError::Unavailable {
    operation: "a fit to partitioned data",
    requirement: "the same version of mlec on the client and the workers",
};
