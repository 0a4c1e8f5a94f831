//! The likelihood and its derivatives at given parameter values.

use crate::design::dataset::Dataset;
use crate::design::parameter_layout::ParameterLayout;
use crate::error::{Error, FitError, OptionName, UsageError, format_name_list};

use crate::fit::restrictions::parse_assignments;
use crate::fit::{Analysis, CompiledModel, Evaluation, Mass, Matrix, Options, Warning};
use crate::likelihood::InformationKind;
use crate::linalg::SymmetricMatrix;
use crate::optimize::DecisionVariable;

/// The rounding error assumed for one row's log-density where no fit has estimated it.
const DEFAULT_ROUNDOFF_ERROR: f64 = 1e-9;

impl CompiledModel {
    /// The point, in the standardised basis, that `at` and the fixed values assign together.
    pub fn parse_point(
        &self,
        data: &Dataset,
        axes: &[DecisionVariable],
        at: &[impl AsRef<str>],
        options: &Options,
    ) -> Result<Vec<f64>, Error> {
        let (model, layout) = (self.model(), &data.layout);
        let mut assignments =
            parse_assignments(model, layout, &options.fix, OptionName::Fix.origin())?;
        assignments.extend(parse_assignments(model, layout, at, OptionName::At.origin())?);
        let mut values = vec![None; layout.len()];
        for given in assignments {
            given.check_domain(model, layout, axes)?;
            if values[given.index]
                .replace(given.value)
                .is_some_and(|earlier| earlier != given.value)
            {
                let name = layout.names[given.index].clone();
                return Err(UsageError::AssignedTwice { name, span: given.span }.into());
            }
        }
        let Some(values) = values.iter().copied().collect::<Option<Vec<f64>>>() else {
            let missing = layout.names.iter().zip(&values).filter(|(_, value)| value.is_none());
            let names = format_name_list(missing.map(|(name, _)| name));
            return Err(UsageError::MissingValues { names }.into());
        };
        let point = layout.to_standardized_basis(&values);
        if self.violates_bounds(data, &point) {
            return Err(UsageError::ConstraintsViolated.into());
        }
        Ok(point)
    }

    /// Whether `point` violates a bound that the parameters set for each other.
    pub fn violates_bounds(&self, data: &Dataset, point: &[f64]) -> bool {
        let mut slacks = (self.model().row.iter_bound_indices())
            .flat_map(|index| self.likelihood.evaluate_constraints(index, data, point));
        slacks.any(|slack| slack < 0.0)
    }

    /// Classifies the formula's integral at a `point` that the user gave.
    pub fn classify_point(
        &self,
        data: &Dataset,
        axes: &[DecisionVariable],
        point: &[f64],
    ) -> Result<Mass, FitError> {
        self.classify_normalization(data, axes, &[], point, DEFAULT_ROUNDOFF_ERROR)
    }
}

impl Analysis<'_> {
    pub fn evaluate(&self, at: &[impl AsRef<str>]) -> Result<Evaluation, Error> {
        let data = self.build_dataset()?;
        let axes = self.compiled.compute_initial_values(&data).variables;
        let point = self.compiled.parse_point(&data, &axes, at, self.options)?;
        let mass = self.compiled.classify_point(&data, &axes, &point)?;
        let normalized = self.compiled.normalize(mass);
        let mut fitter =
            self.create_fitter(normalized.as_ref().unwrap_or(self.compiled), mass, &data)?;
        fitter.use_exact_sums();
        fitter.likelihood.validate()?;
        if !fitter.select_rule(&point, 1.0) {
            return Err(fitter.describe_failure(fitter.create_accuracy_failure()).into());
        }
        data.layout.check_dense_size("printing the Hessian")?;
        let (evaluation, layout) = (fitter.evaluate_with_hessian(&point), &data.layout);
        let mut warnings = Vec::from_iter(mass.to_warning());
        let is_finite = evaluation.value.is_finite();
        if !is_finite {
            warnings.push(Warning::NonFiniteLikelihood);
        }
        let to_defined =
            |value: f64| Some(value + 0.0).filter(|value| is_finite && !value.is_nan());
        let to_matrix = |matrix: SymmetricMatrix, excluded: &[usize]| -> Matrix {
            let (matrix, all) = (
                layout.transform_symmetric_matrix(
                    matrix,
                    ParameterLayout::gradient_to_original_basis,
                ),
                0..layout.len(),
            );
            let entry = |i, j| {
                to_defined(matrix.get(i, j))
                    .filter(|_| !excluded.contains(&i) && !excluded.contains(&j))
            };
            all.clone().map(|i| all.clone().map(|j| entry(i, j)).collect()).collect()
        };
        let mut infinite = fitter.find_infinite_information(&point);
        // On an inclusive bound the support may shrink, and the information is then infinite.
        infinite.extend((0..point.len()).filter(|&index| {
            !axes[index].is_interior(point[index]) && fitter.model.distribution.is_discrete()
        }));
        let has_information = fitter.likelihood.has_expected_information()
            && is_finite
            && (0..layout.len()).any(|index| !infinite.contains(&index));
        Ok(Evaluation {
            model: fitter.model.name.clone(),
            sample: self.describe_sample(&data),
            at: layout.names.iter().cloned().zip(layout.to_original_basis(&point)).collect(),
            likelihood: evaluation.value.exp(),
            loglik: evaluation.value,
            score: layout
                .gradient_to_original_basis(evaluation.gradient.as_slice())
                .into_iter()
                .map(to_defined)
                .collect(),
            hessian: to_matrix(evaluation.hessian, &[]),
            expected_information: has_information.then(|| {
                to_matrix(
                    fitter.likelihood.compute_information(InformationKind::Expected, &point),
                    &infinite,
                )
            }),
            warnings,
            notes: Vec::new(),
        })
    }
}
