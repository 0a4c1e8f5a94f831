//! The row programs of a joint density, each compiled on first use.

use std::sync::OnceLock;

use super::chain_rule::ChainRule;
use super::joint::{AuxiliaryColumn, JointDensity, to_coordinates, to_leaves};
use crate::design::inputs::compile_row_program;
use crate::expr::{Expr, ExprSet, Leaf, rewrite_all, traverse_postorder, upper_triangle_indices};
use crate::kernel::{Outputs, Program};
use crate::likelihood::plan::is_worth_hoisting;
use crate::model::CheckedModel;
use crate::quadrature::compile_program;

/// A program whose costly subexpressions that do not depend on the latent variables are computed
/// separately, once for all its runs at one point.
pub struct StagedProgram {
    pub invariants: Option<Program>,
    pub body: Program,
}

/// In this type f is the joint log-density of a row, z the continuous latent variables, and c the
/// parameters or their linear predictors.
pub struct JointPrograms {
    chain_rule: ChainRule,
    outer: Expr,
    latent_leaves: Vec<Leaf>,
    pub parameter_leaves: Vec<Leaf>,
    value: OnceLock<StagedProgram>,
    newton: OnceLock<StagedProgram>,
    laplace: OnceLock<[StagedProgram; 2]>,
    moments: OnceLock<StagedProgram>,
}

impl JointPrograms {
    pub fn new(model: &CheckedModel, joint: &JointDensity, is_weighted: bool) -> JointPrograms {
        let (formula, latent_leaves) =
            (joint.build_formula(is_weighted), to_leaves(&joint.continuous));
        let (chain_rule, outer) = ChainRule::new(&formula, &latent_leaves, joint.variables.len());
        JointPrograms {
            chain_rule,
            outer,
            latent_leaves,
            parameter_leaves: model.get_parameter_leaves(),
            value: OnceLock::new(),
            newton: OnceLock::new(),
            laplace: OnceLock::new(),
            moments: OnceLock::new(),
        }
    }

    fn differentiate_in_latents(&self) -> (Vec<Expr>, Vec<Expr>) {
        let gradient = self.chain_rule.compute_gradient(&self.outer, &self.latent_leaves);
        let hessian = self.chain_rule.compute_hessian(&gradient, &self.latent_leaves);
        (gradient, hessian)
    }

    /// Outputs f.
    pub fn get_value_program(&self) -> &StagedProgram {
        self.value.get_or_init(|| self.compile_staged(&[], std::slice::from_ref(&self.outer)))
    }

    /// Outputs f, its gradient in z, and the upper triangle of its Hessian in z.
    pub fn get_newton_program(&self) -> &StagedProgram {
        self.newton.get_or_init(|| {
            let (gradient, hessian) = self.differentiate_in_latents();
            self.compile_staged(&[], &[vec![self.outer.clone()], gradient, hessian].concat())
        })
    }

    /// The inputs of the first program are the upper triangle of a covariance S. With m = tr(S f'') / 2,
    /// it outputs the gradient of f + m in c, and then that of m in z. The inputs of the second are a
    /// vector v, and it outputs the gradient of v · f' in c.
    pub fn get_laplace_programs(&self) -> &[StagedProgram; 2] {
        self.laplace.get_or_init(|| {
            let (rule, (gradient, hessian)) = (&self.chain_rule, self.differentiate_in_latents());
            let trace = 0.5 * contract_with_inputs(&hessian, self.latent_leaves.len());
            let inputs = (0..).map(|index| AuxiliaryColumn::Input(index).to_expr());
            let slope: Expr = gradient.iter().zip(inputs).map(|(entry, v)| entry * v).sum();
            let direct = [
                rule.compute_gradient(&(&self.outer + &trace), &self.parameter_leaves),
                rule.compute_gradient(&trace, &self.latent_leaves),
            ];
            let indirect = rule.compute_gradient(&slope, &self.parameter_leaves);
            [direct.concat(), indirect]
                .map(|outputs| StagedProgram::unstaged(&rule.substitute_inner(&outputs)))
        })
    }

    /// The input is a weight w. The row outputs are w times the gradient in c, and then w times the
    /// second derivatives that involve a predictor. The sums are w times the others.
    pub fn get_moment_program(&self) -> &StagedProgram {
        self.moments.get_or_init(|| {
            let (leaves, weight) = (&self.parameter_leaves, AuxiliaryColumn::Input(0).to_expr());
            let gradient = self.chain_rule.compute_gradient(&self.outer, leaves);
            let hessian = self.chain_rule.compute_hessian(&gradient, leaves);
            let mut rows: Vec<Expr> = gradient.iter().map(|entry| &weight * entry).collect();
            let mut sums = Vec::new();
            for ((i, j), entry) in upper_triangle_indices(leaves.len()).zip(hessian) {
                let is_by_row = leaves[i].depends_on_row() || leaves[j].depends_on_row();
                (if is_by_row { &mut rows } else { &mut sums }).push(&weight * entry);
            }
            self.compile_staged(&sums, &rows)
        })
    }

    /// Two outputs for each formula. For quadrature they are its first two powers, times the input
    /// weight. Otherwise they are its value, and its variance under the input covariance.
    pub fn compile_conditional_moments(
        &self,
        model: &CheckedModel,
        formulas: &[Expr],
        is_quadrature: bool,
    ) -> StagedProgram {
        let leaves = &self.latent_leaves;
        let list_outputs = |formula: &Expr| {
            let value = to_coordinates(&model.latents, formula).stabilize();
            if is_quadrature {
                return [value.clone(), value.pow(2.0)]
                    .map(|moment| AuxiliaryColumn::Input(0).to_expr() * moment);
            }
            let gradient = value.compute_gradient(leaves);
            let products: Vec<Expr> = upper_triangle_indices(leaves.len())
                .map(|(i, j)| &gradient[i] * &gradient[j])
                .collect();
            [value, contract_with_inputs(&products, leaves.len())]
        };
        StagedProgram::unstaged(&formulas.iter().flat_map(list_outputs).collect::<Vec<_>>())
    }

    fn compile_staged(&self, sums: &[Expr], row_outputs: &[Expr]) -> StagedProgram {
        let formulas = self.chain_rule.substitute_inner(&[sums, row_outputs].concat());
        let mut varying = ExprSet::default();
        for node in traverse_postorder(&formulas, |_| true) {
            let is_varying = match node.as_leaf() {
                Some(Leaf::Hoisted(id)) => {
                    matches!(AuxiliaryColumn::from_id(id), AuxiliaryColumn::Input(_))
                }
                Some(leaf) => matches!(leaf, Leaf::Latent(_)),
                None => node.args().iter().any(|argument| varying.contains(argument)),
            };
            varying.extend(is_varying.then(|| node.clone()));
        }
        let mut invariants = traverse_postorder(&formulas, |node| varying.contains(node));
        invariants.retain(|node| {
            !varying.contains(*node) && node.depends_on_row() && is_worth_hoisting(node, true)
        });
        let body = rewrite_all(&formulas, |node, _| {
            invariants
                .iter()
                .position(|it| *it == node)
                .map(|index| AuxiliaryColumn::Invariant(index).to_expr())
        });
        let (invariants, (sums, row_outputs)) =
            (Vec::from_iter(invariants.into_iter().cloned()), body.split_at(sums.len()));
        StagedProgram {
            invariants: (!invariants.is_empty()).then(|| compile_row_program(&invariants)),
            body: compile_program(Outputs { sums, row_outputs, values: &[] }),
        }
    }
}

impl StagedProgram {
    pub fn unstaged(row_outputs: &[Expr]) -> StagedProgram {
        StagedProgram { invariants: None, body: compile_row_program(row_outputs) }
    }
}

/// tr(S A), for the upper triangle of a symmetric A and that of S in the input columns.
fn contract_with_inputs(triangle: &[Expr], dimension: usize) -> Expr {
    let build_term = |(index, ((i, j), entry)): (usize, ((usize, usize), &Expr))| {
        entry * (AuxiliaryColumn::Input(index).to_expr() * if i == j { 1.0 } else { 2.0 })
    };
    upper_triangle_indices(dimension).zip(triangle).enumerate().map(build_term).sum()
}

/// A model's joint density, with its programs for unweighted and for weighted rows.
pub struct CompiledJoint {
    pub density: JointDensity,
    programs: [OnceLock<JointPrograms>; 2],
    /// Outputs the density's `normalizer_magnitudes`, unless all are 0.
    pub normalizer_program: Option<Program>,
}

impl CompiledJoint {
    pub fn new(model: &CheckedModel) -> CompiledJoint {
        let density = JointDensity::new(model);
        let magnitudes = &density.normalizer_magnitudes;
        let normalizer_program = magnitudes
            .iter()
            .any(|it| !it.is_constant(0.0))
            .then(|| compile_row_program(magnitudes));
        CompiledJoint { density, programs: Default::default(), normalizer_program }
    }

    pub fn get_programs(&self, model: &CheckedModel, is_weighted: bool) -> &JointPrograms {
        self.programs[usize::from(is_weighted)]
            .get_or_init(|| JointPrograms::new(model, &self.density, is_weighted))
    }
}
