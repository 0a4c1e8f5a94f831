//! The fits of groups that each lie within one partition.

use serde::{Deserialize, Serialize};

use crate::data::rank_labels;
use crate::error::{ErrorKind, FitError};
use crate::fit::partitioned::PartitionedRows;
use crate::fit::partitioned::protocol::{Reply, Request};
use crate::fit::{Fit, Group, Options};
use crate::output::problem::Problem;

#[derive(Serialize, Deserialize)]
struct SentGroup {
    name: String,
    /// An error is its kind, its message with its location, and its help.
    fit: Result<Fit, (ErrorKind, String, Option<String>)>,
}

pub fn collect_groups(rows: &PartitionedRows, options: &Options) -> Vec<Group> {
    let replies = rows
        .broadcast::<Vec<SentGroup>>(Request::FitGroups(Box::new(options.clone())), &rows.levels);
    let sent: Vec<SentGroup> = replies.flat_map(|reply| reply.details).collect();
    let mut ranked: Vec<_> =
        rank_labels(sent.iter().map(|it| &it.name)).into_iter().zip(sent).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let receive = |(_, SentGroup { name, mut fit })| {
        fit.iter_mut().for_each(|fit| fit.sample.rows_filtered = rows.sample.rows_filtered);
        let fit =
            fit.map_err(|(kind, message, help)| FitError::OnWorker { kind, message, help }.into());
        Group { name, fit }
    };
    ranked.into_iter().map(receive).collect()
}

pub fn encode_groups(groups: Vec<Group>) -> Vec<u8> {
    let send = |Group { name, fit }| {
        let fit = fit.map_err(|error| {
            let mut problem = Problem::from(&error);
            let help = problem.help.take();
            (problem.kind, problem.line(), help)
        });
        SentGroup { name, fit }
    };
    Reply { numbers: Vec::new(), details: Vec::from_iter(groups.into_iter().map(send)) }.encode()
}
