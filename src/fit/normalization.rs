//! Checks that a formula integrates to 1, that its sums and integrals converge, and that a
//! declared cdf agrees with it.

use super::compiled::CompiledModel;
use super::failure::format_value;
use super::fitter::Fitter;
use super::joint_density::JointDensity;
use super::latent_sampler::LatentSampler;

use super::restrictions::Restrictions;
use super::results::Mass;
use crate::data::Numbers;
use crate::design::dataset::Dataset;
use crate::error::{Error, FitError};
use crate::expr::{Expr, Measure, Op};
use crate::model::{CheckedModel, TAIL_TOLERANCE};

use crate::design::inputs::compile_row_program;

use crate::optimize::{DecisionVariable, Failure, Maximum, VariableKind, create_nominal_iterate};

/// A difference in the log normalising constant below this changes no estimate visibly.
const LOG_MASS_TOLERANCE: f64 = 1e-6;
/// The perturbation, in unconstrained coordinates, that tests whether the integral depends on the
/// parameters.
const PERTURBATION: f64 = 0.05;

/// A difference is significant at this multiple of the estimated quadrature error.
const ERROR_MARGIN: f64 = 30.0;
/// Joint densities of more variables are integrated by importance sampling.
const MAX_QUADRATURE_DIMENSION: usize = 2;
/// A standard error from a few replicates is not trusted below this.
const MIN_SAMPLING_ERROR: f64 = 1e-3;
/// A sample with a larger standard error decides nothing.
const MAX_SAMPLING_ERROR: f64 = 1e-2;

/// A density is checked at this quantile of each random effect. The median of a normal one could hide
/// a dependence on its standard deviation.
const TYPICAL_PROBABILITY: f64 = 0.7;

/// A divergence that prevents a fit shows on nearly every row.
const CHECKED_ROW_COUNT: usize = 50;

/// The logarithm of an integral, with its error estimate.
#[derive(Clone, Copy)]
struct LogMass {
    log: f64,
    error: f64,
}

impl LogMass {
    /// From an estimate and its standard error, such that a difference needs 6 standard errors.
    fn from_sample((log, standard_error): (f64, f64)) -> Option<LogMass> {
        let error = standard_error.max(MIN_SAMPLING_ERROR) * 6.0 / ERROR_MARGIN;
        (standard_error < MAX_SAMPLING_ERROR).then_some(LogMass { log, error })
    }

    fn differs_from(self, other: LogMass) -> bool {
        (self.log - other.log).abs()
            > LOG_MASS_TOLERANCE + ERROR_MARGIN * (self.error + other.error)
    }
}

const UNIT_MASS: LogMass = LogMass { log: 0.0, error: 0.0 };

impl Fitter<'_> {
    /// Checks the formula at the maximum. An unnormalised formula is the likelier cause of a failed
    /// search, so after a failure it is checked at the nominal point.
    pub(crate) fn check_normalization(
        &self,
        restrictions: &Restrictions,
        outcome: &Result<Maximum, Failure>,
    ) -> Result<Mass, Error> {
        if outcome.is_err() && !self.model.scope.range_spans.is_empty() {
            let nominal =
                self.with_problem(restrictions, |problem| create_nominal_iterate(&problem));
            check_ranges(self.model, self.data, &nominal.point)?;
        }
        let (point, roundoff_error) = self.with_problem(restrictions, |problem| match outcome {
            Ok(maximum) if maximum.limits.is_empty() => {
                (Some(maximum.iterate.point.clone()), maximum.roundoff_error)
            }
            _ => (
                Some(create_nominal_iterate(&problem))
                    .filter(|iterate| iterate.value.is_finite())
                    .map(|iterate| iterate.point),
                0.0,
            ),
        });
        let Some(point) = point else { return Ok(Mass::One) };
        let fixed: Vec<usize> = restrictions.fixed_variables.iter().map(|fixed| fixed.0).collect();
        let mass = self.compiled.classify_normalization(
            self.data,
            self.variables(),
            &fixed,
            &point,
            roundoff_error / self.data.total_weight,
        )?;
        let scheme = &self.model.observation_scheme;
        if !scheme.censoring.is_empty()
            || scheme.truncation.is_some()
            || !self.model.reports.is_empty()
            || self.model.distribution.is_defined_by_tail
        {
            self.compiled.check_declared_cdf(self.data, &point)?;
        }
        if outcome.is_ok()
            && !scheme.has_right_censoring()
            && let Some(mass) = self.compiled.find_mass_at_infinity(self.data, &point)
        {
            let finding = format!(
                "its survival function levels off at {}, which is valid only for right-censored data",
                format_value(mass)
            );
            return Err(FitError::NotADensity {
                finding,
                span: self.model.distribution.density_span.clone(),
            }
            .into());
        }
        Ok(mass)
    }
}

impl CompiledModel {
    /// Classifies the integral of the formula at `point`. `roundoff_error` is that of one row's
    /// log-density.
    pub fn classify_normalization(
        &self,
        data: &Dataset,
        axes: &[DecisionVariable],
        fixed: &[usize],
        point: &[f64],
        roundoff_error: f64,
    ) -> Result<Mass, FitError> {
        let model = &self.likelihood.model;
        if model.series.is_sequential() && data.series.is_some() {
            let classify = |model: &CompiledModel, rows: &Dataset| {
                model.classify_normalization(rows, axes, fixed, point, roundoff_error)
            };
            return self.classify_sequential_model(data, point, classify);
        } else if let Some(rows) = self.fix_latents(data, point)? {
            LatentSampler::new(&model.latents).check_priors(&rows, point)?;
            return self.classify_normalization(&rows, axes, fixed, point, roundoff_error);
        } else if !model.distribution.outcomes.is_empty() {
            return self.check_outcomes(data, |outcome, data| {
                outcome.classify_normalization(data, axes, fixed, point, roundoff_error)
            });
        } else if !model.distribution.is_density {
            return Ok(Mass::NotClaimed);
        } else if model.distribution.is_defined_by_tail {
            return self.check_tail_limits(data, point);
        } else if model.observation_scheme.truncation.is_some()
            && model.distribution.tail_span.is_none()
        {
            // The likelihood is divided by its integral over the truncation interval.
            return Ok(Mass::One);
        }
        let dimension = model.distribution.variables.len();
        let joint = (dimension > MAX_QUADRATURE_DIMENSION)
            .then(|| JointDensity::new(&model.distribution, data));
        let perturb_point = |sign: f64| -> Vec<f64> {
            let perturb = |index: usize| match &axes[index] {
                _ if fixed.contains(&index) => point[index],
                DecisionVariable { kind: VariableKind::FiniteSet(members), .. } => {
                    members[if sign < 0.0 { 0 } else { members.len() - 1 }]
                }
                axis if axis.kind == VariableKind::Integer => Some(point[index].round() + sign)
                    .filter(|next| axis.contains(*next))
                    .unwrap_or(point[index].round()),
                axis => axis.apply_step(
                    axis.move_to_interior(point[index]),
                    sign * PERTURBATION * (1.0 + 0.5 * (index as f64).sin()),
                ),
            };
            (0..point.len()).map(perturb).collect()
        };
        let depends_on_row = joint
            .as_ref()
            .map_or_else(|| self.row_density().depends_on_row, |joint| joint.depends_on_row);
        let rows =
            if depends_on_row { vec![0, data.row_count / 2, data.row_count - 1] } else { vec![0] };
        let atoms = model.distribution.list_atoms();
        let atom_program = (!atoms.is_empty())
            .then(|| compile_row_program(&[atoms.into_iter().map(|atom| atom.1).sum()]));
        let integrate_nested = |point: &[f64], row: usize| {
            let density = self.row_density();
            let (instance, lo, hi) =
                density.instantiate(&data.evaluate_row(&density.arguments, point, row));
            let x = &model.distribution.variables[0];
            let observed = data.columns[x.input_index()]
                .as_ref()
                .filter(|_| x.domain.members.is_none())
                .map(|column| column.values[row]);
            let totals = instance.with_breakpoints(observed.as_slice()).integrate(lo, hi);
            let error = if totals.log_mass() == f64::INFINITY {
                0.0
            } else {
                totals.relative_error() + roundoff_error
            };
            let discrete_mass = |program| data.evaluate_row(program, point, row)[0];
            let log = atom_program.as_ref().map_or(totals.log_mass(), |program| {
                (totals.log_mass().exp() + discrete_mass(program)).ln()
            });
            Some(LogMass { log, error })
                .filter(|mass| mass.log > f64::NEG_INFINITY && mass.error < 1e-3)
        };
        let mut masses = Vec::new();
        for row in rows {
            let sample = joint.as_ref().and_then(|joint| joint.adapt_sample(data, point, row));
            let integrate = |point: &[f64]| match &joint {
                Some(joint) => {
                    LogMass::from_sample(sample.as_ref()?.integrate(&joint.bind(data, point, row)))
                }
                None => integrate_nested(point, row),
            };
            let Some(mass) = integrate(point) else { return Ok(Mass::Unknown) };
            let find_change = |sign| {
                integrate(&perturb_point(sign)).filter(|perturbed| perturbed.differs_from(mass))
            };
            let find_dependence = || match find_change(1.0) {
                found if mass.differs_from(UNIT_MASS) => found.or_else(|| find_change(-1.0)),
                // One perturbation may violate an undeclared bound, so both must show the change.
                // A sample loses a mode that moves, so one of them must show a gain.
                found => found.and_then(|a| {
                    find_change(-1.0).filter(|b| joint.is_none() || a.log.max(b.log) > mass.log)
                }),
            };
            let finding = if mass.log == f64::INFINITY {
                "its integral over the support is infinite".to_owned()
            } else if let Some(perturbed) = find_dependence() {
                let total = if model.distribution.is_discrete() { "sum" } else { "integral" };
                let at = |point: &[f64]| {
                    let values = data
                        .layout
                        .to_original_basis(point)
                        .into_iter()
                        .zip(&data.layout.names)
                        .take(6);
                    values
                        .map(|(value, name)| format!("{name} = {}", format_value(value)))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                format!(
                    "its {total} over the support changes with the parameters: it is {} at {}, and {} nearby",
                    format_value(mass.log.exp()),
                    at(point),
                    format_value(perturbed.log.exp())
                )
            } else {
                masses.push(mass);
                continue;
            };
            return Err(FitError::NotADensity {
                finding,
                span: model.distribution.density_span.clone(),
            });
        }
        Ok(if masses.iter().all(|mass| !mass.differs_from(UNIT_MASS)) {
            Mass::One
        } else if joint.is_some() {
            // The log-likelihood needs more digits of the constant than a sample gives.
            Mass::Unknown
        } else if masses.iter().all(|mass| !mass.differs_from(masses[0])) {
            Mass::Constant(masses[0].log.exp())
        } else {
            Mass::ByRow
        })
    }

    /// A few rows with typical values of the random effects, if the model has some and `data` has none.
    fn fix_latents<'d>(
        &self,
        data: &'d Dataset,
        point: &[f64],
    ) -> Result<Option<Dataset<'d>>, FitError> {
        if !self.model().has_random_effects() || !data.latent_columns.is_empty() {
            return Ok(None);
        }
        let mut rows = data.select_rows(Some(&[0, data.row_count / 2, data.row_count - 1]));
        LatentSampler::new(&self.model().latents)
            .fill_columns(&mut rows, point, |_, _| TYPICAL_PROBABILITY)?;
        Ok(Some(rows))
    }

    /// Checks each variable of several `~` lines by `classify`, given the other variables.
    fn check_outcomes(
        &self,
        data: &Dataset,
        classify: impl Fn(&CompiledModel, &Dataset) -> Result<Mass, FitError>,
    ) -> Result<Mass, FitError> {
        let (model, mut data) = (self.model(), data.select_rows(None));
        let mut result = if model.distribution.is_density { Mass::One } else { Mass::NotClaimed };
        for x in &model.distribution.variables {
            let range = x.domain.compute_range();
            let value = [1.0, 0.5, range.lo.ceil(), range.hi]
                .into_iter()
                .find(|it| (range.lo..=range.hi).contains(it));
            data.columns[x.input_index()]
                .get_or_insert_with(|| Numbers::new(vec![value.unwrap_or(1.0); data.row_count]));
        }
        for outcome in model.distribution.outcomes.iter().filter(|it| !it.distribution.is_built_in)
        {
            match classify(
                &CompiledModel::new(model.with_distribution(outcome.distribution.clone())),
                &data,
            )? {
                Mass::One | Mass::NotClaimed => {}
                Mass::Unknown => result = Mass::Unknown,
                _ => {
                    let finding =
                        "its integral is not 1, which a model with several outcomes needs"
                            .to_owned();
                    return Err(FitError::NotADensity {
                        finding,
                        span: outcome.distribution.density_span.clone(),
                    });
                }
            }
        }
        Ok(result)
    }

    /// Checks that a cdf that defines the distribution rises from 0, and to no more than 1.
    fn check_tail_limits(&self, data: &Dataset, point: &[f64]) -> Result<Mass, FitError> {
        let distribution = &self.model().distribution;
        let limits = distribution.build_tail_limits().map(|limit| limit.stabilize());
        let values = data.evaluate_row(&compile_row_program(&limits), point, 0);
        let finding = match values[..] {
            [start, _] if start.abs() > TAIL_TOLERANCE => {
                format!("its cdf starts at {}, not at 0", format_value(start))
            }
            [_, rest]
                if rest > TAIL_TOLERANCE && !distribution.may_be_defective() || rest > 1.0 =>
            {
                format!("its cdf ends at {}, not at 1", format_value(1.0 - rest))
            }
            [_, rest] if rest.is_nan() => {
                "its cdf exceeds 1, or has no limit, at the upper end of the domain".to_owned()
            }
            [start, _] if start.is_nan() => return Ok(Mass::Unknown),
            _ => return Ok(Mass::One),
        };
        Err(FitError::NotADensity { finding, span: distribution.density_span.clone() })
    }

    /// The probability of an infinite value on the first row, if the survival function levels off.
    pub fn find_mass_at_infinity(&self, data: &Dataset, point: &[f64]) -> Option<f64> {
        let model = self.model();
        let mass = model.observation_scheme.build_mass_at_infinity(&model.distribution);
        let program = (!mass.is_constant(0.0)).then(|| compile_row_program(&[mass.stabilize()]))?;
        Some(data.evaluate_row(&program, point, 0)[0]).filter(|mass| *mass > 0.0)
    }

    /// Checks a declared `cdf` or `survival` against the integral of the density, at two quantiles.
    pub fn check_declared_cdf(&self, data: &Dataset, point: &[f64]) -> Result<(), FitError> {
        if self.model().series.is_sequential() && data.series.is_some() {
            return self
                .check_conditional_model(data, point, |model, rows| {
                    model.check_declared_cdf(rows, point)
                })
                .unwrap_or(Ok(()));
        } else if let Some(rows) = self.fix_latents(data, point)? {
            return self.check_declared_cdf(&rows, point);
        }
        let distribution = &self.likelihood.model.distribution;
        let (Some(span), Some(x)) = (&distribution.tail_span, distribution.variables.first())
        else {
            return Ok(());
        };
        if distribution.is_defined_by_tail && distribution.has_verified_tails {
            return Ok(());
        }
        let density = self.row_density();
        let (instance, lo, hi) =
            density.instantiate(&data.evaluate_row(&density.arguments, point, 0));
        let (Some(inverse_cdf), None) = (instance.build_inverse_cdf(lo, hi), &x.domain.members)
        else {
            return Ok(());
        };
        let (total, quantiles) =
            (instance.integrate(lo, hi), [0.2, 0.7].map(|p| inverse_cdf.quantile(p)));
        let tails = |at: &f64| {
            [
                distribution.ln_cdf(&Expr::from(*at)).exp(),
                1.0 - distribution.ln_survival(&Expr::from(*at)).exp(),
            ]
            .map(|tail| tail.stabilize())
        };
        let typed = data.evaluate_row(
            &compile_row_program(&quantiles.iter().flat_map(tails).collect::<Vec<_>>()),
            point,
            0,
        );
        let atoms = distribution.list_atoms();
        let masses = data.evaluate_row(
            &compile_row_program(&atoms.iter().map(|it| it.1.clone()).collect::<Vec<_>>()),
            point,
            0,
        );
        // Neither the part beside point masses nor a density that is derived from a tail is renormalised.
        let log_total = if atoms.is_empty() && !distribution.is_defined_by_tail {
            total.log_mass()
        } else {
            0.0
        };
        for (at, typed) in quantiles.iter().flat_map(|at| [*at; 2]).zip(typed) {
            let below: f64 =
                atoms.iter().zip(&masses).filter(|it| it.0.0 <= at).map(|it| it.1).sum();
            let integrated = (instance.integrate(lo, at).log_mass() - log_total).exp() + below;
            if total.relative_error() < 1e-7
                && integrated.is_finite()
                && (typed.is_nan() || (typed - integrated).abs() > 1e-4)
            {
                return Err(FitError::InconsistentCdf {
                    at: format_value(at),
                    typed: format_value(typed),
                    integrated: format_value(integrated),
                    span: span.clone(),
                });
            }
        }
        Ok(())
    }
}

/// Explains a log-likelihood that is not finite at `point`, if a range in the formula is the cause.
fn check_ranges(model: &CheckedModel, data: &Dataset, point: &[f64]) -> Result<(), FitError> {
    let spans = &model.scope.range_spans;
    let Some(first) = spans.first() else { return Ok(()) };
    for node in model.distribution.log_density.collect_nodes() {
        let Op::Integral(integral) = node.op() else { continue };
        let program = compile_row_program(&[std::slice::from_ref(node), node.args()].concat());
        let columns = data.subsample(CHECKED_ROW_COUNT).evaluate_rows(&program, point);
        let is_defined = |row: usize| columns[1..].iter().all(|column| !column[row].is_nan());
        let mut values = columns[0].iter().enumerate().filter(|(row, _)| is_defined(*row));
        let Some((_, value)) = values.find(|(_, value)| value.is_nan() || **value == f64::INFINITY)
        else {
            continue;
        };
        let values = data.layout.to_original_basis(point).into_iter().zip(&data.layout.names);
        let values: Vec<_> =
            values.map(|(value, name)| format!("{name} = {}", format_value(value))).collect();
        return Err(FitError::DivergentRange {
            operation: if integral.measure == Measure::Counting {
                "sum or product"
            } else {
                "integral"
            },
            is_infinite: !value.is_nan(),
            at: values.join(", "),
            span: if spans.iter().all(|span| span == first) {
                Some(first.clone())
            } else {
                model.distribution.density_span.clone()
            },
        });
    }
    Ok(())
}
