//! One variable of the optimization: its bounds, its unconstraining transform and search hints.

/// The fraction of the way to the nominal value by which a start on a bound is moved inward.
const INTERIOR_FRACTION: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct DecisionVariable {
    pub kind: VariableKind,
    pub bounds: Bounds,
    /// Without bounds, the transform is linear within `scale` of `centre`.
    pub centre: f64,
    pub scale: f64,
    pub hints: SearchHints,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VariableKind {
    Real,
    /// Of a linear predictor. Steps are straight lines, and an infinite value is no estimate.
    Coefficient,
    /// A coefficient that always starts at its nominal value.
    Slope,
    Integer,
    FiniteSet(Vec<f64>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub lower: Option<VariableBound>,
    pub upper: Option<VariableBound>,
}

#[derive(Clone, Copy, Debug)]
pub struct VariableBound {
    pub value: f64,
    pub inclusive: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SearchHints {
    /// A plausible value.
    pub nominal_value: f64,
    /// Other start values, such as the data's quantiles for a location.
    pub candidates: Vec<f64>,
    /// Shared by consecutive variables whose values are drawn together.
    pub group: Option<VariableGroup>,
}

/// The number distinguishes adjacent groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableGroup {
    /// The values must increase.
    Increasing(usize),
    /// The values must sum to at most 1.
    Shares(usize),
}

/// The map from a variable θ to its unconstrained coordinate u. A step of 1 in u is a large but
/// plausible change in any units.
#[derive(Clone, Copy)]
enum Transform {
    Logit {
        lower: f64,
        upper: f64,
    },
    /// u = `sign` ln(`sign` (θ - `bound`)), where `sign` is 1 for a lower bound.
    Log {
        bound: f64,
        sign: f64,
    },
    /// u = asinh((θ - `centre`) / `scale`). With `is_linear`, a step follows the tangent.
    Asinh {
        centre: f64,
        scale: f64,
        is_linear: bool,
    },
}

impl Bounds {
    pub fn iter(&self) -> impl Iterator<Item = VariableBound> {
        self.lower.into_iter().chain(self.upper)
    }
}

impl DecisionVariable {
    pub fn new_unbounded(kind: VariableKind, centre: f64, scale: f64) -> DecisionVariable {
        let hints = SearchHints { nominal_value: centre, ..SearchHints::default() };
        DecisionVariable { kind, bounds: Bounds::default(), centre, scale, hints }
    }

    pub fn is_unbounded(&self) -> bool {
        self.bounds.lower.is_none() && self.bounds.upper.is_none()
    }

    pub fn is_linear(&self) -> bool {
        matches!(self.kind, VariableKind::Coefficient | VariableKind::Slope)
    }

    pub fn contains(&self, value: f64) -> bool {
        let is_admitted = match &self.kind {
            VariableKind::FiniteSet(members) => members.contains(&value),
            VariableKind::Integer => value.fract() == 0.0,
            _ => true,
        };
        let is_on_bound = self.bounds.iter().any(|bound| bound.inclusive && bound.value == value);
        is_admitted && (self.is_interior(value) || is_on_bound)
    }

    pub fn is_interior(&self, value: f64) -> bool {
        self.get_bound(-1.0).value < value && value < self.get_bound(1.0).value
    }

    /// `value` if it is interior; otherwise an interior value, near it if it is on a bound.
    pub fn move_to_interior(&self, value: f64) -> f64 {
        if self.is_interior(value) {
            value
        } else if self.bounds.iter().any(|bound| bound.value == value) {
            value + INTERIOR_FRACTION * (self.hints.nominal_value - value)
        } else {
            self.hints.nominal_value
        }
    }

    /// The bound that steps with this `sign` approach, which may be infinite.
    pub fn get_bound(&self, sign: f64) -> VariableBound {
        let bound = if sign < 0.0 { self.bounds.lower } else { self.bounds.upper };
        bound.unwrap_or(VariableBound { value: f64::INFINITY.copysign(sign), inclusive: false })
    }

    #[inline]
    fn transform(&self) -> Transform {
        match (self.bounds.lower, self.bounds.upper) {
            (Some(lower), Some(upper)) => {
                Transform::Logit { lower: lower.value, upper: upper.value }
            }
            (Some(lower), None) => Transform::Log { bound: lower.value, sign: 1.0 },
            (None, Some(upper)) => Transform::Log { bound: upper.value, sign: -1.0 },
            (None, None) => {
                let (centre, scale) = (self.centre, self.scale);
                Transform::Asinh { centre, scale, is_linear: self.is_linear() }
            }
        }
    }

    pub fn to_unconstrained(&self, value: f64) -> f64 {
        match self.transform() {
            Transform::Logit { lower, upper } => (value - lower).ln() - (upper - value).ln(),
            Transform::Log { bound, sign } => sign * (sign * (value - bound)).ln(),
            Transform::Asinh { centre, scale, .. } => ((value - centre) / scale).asinh(),
        }
    }

    /// dθ/du and d²θ/du² at θ = `value`.
    pub fn compute_transform_derivatives(&self, value: f64) -> (f64, f64) {
        match self.transform() {
            Transform::Logit { lower, upper } => {
                let (below, above, width) = (value - lower, upper - value, upper - lower);
                (below * above / width, below * above / width * (above - below) / width)
            }
            Transform::Log { bound, sign } => (sign * (value - bound), value - bound),
            Transform::Asinh { centre, scale, is_linear } => {
                let offset = value - centre;
                ((scale * scale + offset * offset).sqrt(), if is_linear { 0.0 } else { offset })
            }
        }
    }

    /// θ after a `step` in u. A short step is added to `value`, which keeps every digit.
    pub fn apply_step(&self, value: f64, step: f64) -> f64 {
        match self.transform() {
            _ if step == 0.0 => value,
            Transform::Logit { lower, upper } => {
                let (below, above, width) = (value - lower, upper - value, upper - lower);
                let total = above + below * step.exp();
                match step {
                    ..=-1.0 => lower + width * below * step.exp() / total,
                    1.0.. => upper - width * above / total,
                    _ => value + below * above * step.exp_m1() / total,
                }
            }
            Transform::Log { bound, sign } if sign * step > -1.0 => {
                value + (value - bound) * (sign * step).exp_m1()
            }
            Transform::Log { bound, sign } => bound + (value - bound) * (sign * step).exp(),
            Transform::Asinh { is_linear: true, .. } => {
                value + self.compute_transform_derivatives(value).0 * step
            }
            Transform::Asinh { centre, scale, .. } if step.abs() > 1.0 => {
                centre + scale * (self.to_unconstrained(value) + step).sinh()
            }
            Transform::Asinh { .. } => {
                let (first, second) = self.compute_transform_derivatives(value);
                let growth = step.exp_m1();
                value + 0.5 * growth / (1.0 + growth) * (first * (growth + 2.0) + second * growth)
            }
        }
    }
}
