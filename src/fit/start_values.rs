//! Parses the fixed values and start values of a fit.

use super::fitter::Fitter;
use super::options::Options;
use super::restrictions::{Restrictions, parse_assignments};
use crate::error::{Error, OptionName};

/// Start points in the standardised basis, with `None` for a value that the search chooses.
type PartialStarts = Vec<Vec<Option<f64>>>;

impl Fitter<'_> {
    /// Also resolves the reports, so that an error in one precedes the search.
    pub fn parse_options(&self, options: &Options) -> Result<(Restrictions, PartialStarts), Error> {
        let (model, layout, axes) = (self.model, &self.data.layout, self.variables());
        if !model.reports.is_empty() {
            let mut resolver = self.data.create_resolver(model);
            for name in &model.reports {
                resolver.resolve_scalar(&name.to_formula())?;
            }
        }
        let restrictions = Restrictions::parse_fixed(model, layout, axes, &options.fix)?;
        Ok((restrictions, self.parse_start_values(&options.start)?))
    }

    /// The partial start point that `texts` assign, if any, in the standardised basis.
    pub fn parse_start_values(&self, texts: &[String]) -> Result<PartialStarts, Error> {
        let (layout, axes) = (&self.data.layout, self.variables());
        let given = parse_assignments(self.model, layout, texts, OptionName::Start.origin())?;
        if given.is_empty() {
            return Ok(Vec::new());
        }
        let nominal: Vec<f64> = axes.iter().map(|axis| axis.hints.nominal_value).collect();
        let (mut values, mut is_given) =
            (layout.to_original_basis(&nominal), vec![false; axes.len()]);
        for assignment in given {
            if axes[assignment.index].contains(assignment.value) {
                values[assignment.index] = assignment.value;
            }
            // The change of basis mixes the coefficients of one regression.
            is_given[layout.ranges[layout.get_declared_parameter(assignment.index).0].clone()]
                .fill(true);
        }
        let start = is_given.into_iter().zip(layout.to_standardized_basis(&values));
        Ok(vec![start.map(|(is_given, value)| is_given.then_some(value)).collect()])
    }
}
