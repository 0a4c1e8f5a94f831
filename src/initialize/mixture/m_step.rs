//! The E and M steps of the EM algorithm (Dempster, Laird and Rubin, 1977).

use std::borrow::Cow;

use super::structure::Mixture;
use crate::design::dataset::Dataset;
use crate::likelihood::{Likelihood, SummationMode};
use crate::optimize::{
    Constraints, DerivativeOrder, EvaluationError, FunctionEvaluation, Objective, Problem,
    Settings, VariableKind, create_iterate, maximize_locally,
};

/// A row is left out of a component in which its responsibility is below this, since it may be
/// outside that component's support.
const MIN_RESPONSIBILITY: f64 = 1e-12;
/// The M step starts with the weights this fraction of the way towards equality.
const WEIGHT_SHRINKAGE: f64 = 0.1;

/// For each component, each row's posterior probability of it.
pub type Responsibilities = Vec<Vec<f64>>;

/// The responsibilities and each row's log-density, from the `log_terms` of each component. The
/// `excluded` component gets no rows.
pub fn compute_responsibilities(
    log_terms: &[Vec<f64>],
    excluded: Option<usize>,
) -> (Responsibilities, Vec<f64>) {
    let included: Vec<usize> = (0..log_terms.len()).filter(|&k| Some(k) != excluded).collect();
    let mut responsibilities = vec![vec![0.0; log_terms[0].len()]; log_terms.len()];
    let log_densities = (0..log_terms[0].len()).map(|row| {
        let max = included.iter().map(|&k| log_terms[k][row]).fold(f64::NEG_INFINITY, f64::max);
        for &k in &included {
            // A row that no component supports is shared equally.
            responsibilities[k][row] =
                if max.is_finite() { (log_terms[k][row] - max).exp().max(0.0) } else { 1.0 };
        }
        let total: f64 = included.iter().map(|&k| responsibilities[k][row]).sum();
        included.iter().for_each(|&k| responsibilities[k][row] /= total);
        max + total.ln()
    });
    let log_densities = log_densities.collect();
    (responsibilities, log_densities)
}

/// The total weight of the rows in each component.
pub fn compute_component_sizes(data: &Dataset, responsibilities: &Responsibilities) -> Vec<f64> {
    let sum = |column: &Vec<f64>| {
        column.iter().enumerate().map(|(row, r)| r * data.get_weight(row)).sum()
    };
    responsibilities.iter().map(sum).collect()
}

/// Maximizes the expected complete-data log-likelihood from `start`, with no order constraints.
/// `None` if a component has no rows.
pub fn run_m_step(
    mixture: &Mixture,
    problem: &Problem,
    data: &Dataset,
    responsibilities: &Responsibilities,
    start: &[f64],
) -> Option<Vec<f64>> {
    let select_rows = |column: &Vec<f64>| {
        let rows: Vec<usize> =
            (0..column.len()).filter(|&row| column[row] > MIN_RESPONSIBILITY).collect();
        let weights = rows.iter().map(|&row| column[row] * data.get_weight(row)).collect();
        (!rows.is_empty())
            .then(|| data.select_rows(Some(&rows)).with_weights(Some(Cow::Owned(weights))))
    };
    let datasets: Vec<Dataset> = responsibilities.iter().map(select_rows).collect::<Option<_>>()?;
    let parts = mixture.components.iter().zip(&datasets);
    let objective = CompleteData(
        parts.map(|(c, rows)| c.likelihood.bind(rows, SummationMode::PerRow)).collect(),
    );
    let settings = Settings { trace: None, ..problem.settings.clone() };
    let problem = Problem { objective: &objective, settings: &settings, ..*problem };
    // A component of weight 0 could not take rows, so every proportion starts in the interior.
    let mut start = start.to_vec();
    for (value, variable) in start.iter_mut().zip(problem.variables) {
        if [-1.0, 1.0].map(|sign| variable.get_bound(sign).value) == [0.0, 1.0]
            && variable.kind == VariableKind::Real
        {
            *value += WEIGHT_SHRINKAGE * ((responsibilities.len() as f64).recip() - *value);
        }
    }
    let result =
        maximize_locally(&problem, create_iterate(&problem, &start), settings.max_grid_iterations);
    result.iterate.value.is_finite().then_some(result.iterate.point)
}

/// The sum of each component's log-likelihood, weighted by its responsibilities.
struct CompleteData<'a>(Vec<Box<dyn Likelihood + 'a>>);

impl Objective for CompleteData<'_> {
    fn evaluate(
        &self,
        point: &[f64],
        order: DerivativeOrder,
        output: &mut FunctionEvaluation,
    ) -> Result<(), EvaluationError> {
        self.0[0].evaluate(point, order, output)?;
        let mut part = FunctionEvaluation::zero(output.gradient.len());
        for likelihood in &self.0[1..] {
            likelihood.evaluate(point, order, &mut part)?;
            output.value += part.value;
            output.roundoff_error += part.roundoff_error;
            output.gradient += &part.gradient;
            output.hessian += &part.hessian;
        }
        Ok(())
    }

    fn exact_order(&self) -> DerivativeOrder {
        self.0[0].exact_order()
    }

    fn sample_size(&self) -> f64 {
        self.0.iter().map(|likelihood| likelihood.sample_size()).sum()
    }

    fn estimate_cost_ns(&self) -> f64 {
        self.0.iter().map(|likelihood| likelihood.estimate_cost_ns()).sum()
    }

    /// Every component has the same constraints: those of the declared domains.
    fn constraints(&self) -> &dyn Constraints {
        self.0[0].constraints()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responsibilities_survive_underflow_and_exclusion() {
        let log_terms =
            [vec![-5000.0, f64::NEG_INFINITY], vec![-5000.0 + 3.0_f64.ln(), f64::NEG_INFINITY]];
        let (responsibilities, log_densities) = compute_responsibilities(&log_terms, None);
        assert!((responsibilities[1][0] - 0.75).abs() < 1e-9 && responsibilities[1][1] == 0.5);
        assert!((log_densities[0] - (4.0_f64.ln() - 5000.0)).abs() < 1e-9);
        assert_eq!(compute_responsibilities(&log_terms, Some(1)).0, [[1.0, 1.0], [0.0, 0.0]]);
    }
}
