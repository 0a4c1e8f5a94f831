//! The tables hold 50-digit values, rounded. Each row is the arguments, then the results.

use std::f64::consts::{LN_2, PI};
use std::fmt::Debug;

use super::gauss_kronrod::{GAUSS, Interpolant, KRONROD, NODES, get_endpoint_weights};
use super::*;

const INF: f64 = f64::INFINITY;

/// Magnitudes at which methods switch or floating-point arithmetic overflows or underflows.
#[rustfmt::skip]
pub(super) const EDGE_CASES: [f64; 24] = [
    0.0, 5e-324, 1e-310, f64::MIN_POSITIVE, 1e-160, 1e-17, 1e-3, 0.5, 0.999_999_999_999, 1.0, 2.0, 10.0,
    38.0, 100.0, 709.5, 712.0, 745.0, 1e9, 1e17, 1e160, 1e305, f64::MAX, INF, f64::NAN,
];

/// A low-discrepancy sequence between `low` and `high`.
pub(super) fn generate_low_discrepancy(
    low: f64,
    high: f64,
    count: u32,
) -> impl Iterator<Item = f64> {
    (1..=count).map(move |k| low + (high - low) * (f64::from(k) * 0.618_033_988_7).fract())
}

/// The error is relative to `expected`, or to `floor` if that is greater.
#[track_caller]
pub(super) fn assert_close(case: impl Debug, actual: f64, expected: f64, error: f64, floor: f64) {
    let allowed = error * expected.abs().max(floor).max(f64::MIN_POSITIVE);
    let close = expected.is_finite() && (actual - expected).abs() <= allowed;
    assert!(
        close || actual == expected || (actual.is_nan() && expected.is_nan()),
        "{case:?}: {actual:e} is not {expected:e}"
    );
}

#[track_caller]
pub(super) fn check_table<const N: usize, const M: usize>(
    table: &[[f64; N]],
    error: f64,
    results: impl Fn([f64; N]) -> [f64; M],
) {
    for row in table {
        let (arguments, expected) = row.split_at(N - M);
        for (column, actual) in results(*row).into_iter().enumerate() {
            assert_close((arguments, column), actual, expected[column], error, 0.0);
        }
    }
}

#[test]
fn gamma_functions_match_reference_values() {
    let table = [
        [-20.3, -6.435466204989327e-19, -41.887292480135244, 5.317549924239749, 15.03134603262623],
        [-0.75, -4.834146544295877, 1.5757045971498584, -2.894120200042932, 18.975106932284888],
        [1e-9, 999999999.4227843, 20.723265836369194, -1000000000.5772156, 9.999999999999999e17],
        [0.3, 2.991568987687591, 1.0957979948180756, -3.502524222200133, 12.245364546107732],
        [3.7, 4.170651783796604, 1.428072326665388, 1.1671535393615113, 0.3100378576700383],
        [9.99, 354802.0170198311, 12.779315214350193, 2.250700372831201, 0.10527695014824179],
        [10.5, 1133278.3889487856, 13.940625219403763, 2.3030010342976865, 0.09991695605912673],
        [
            150.25,
            1.3321507761951635e261,
            601.2615040324997,
            5.008969095021217,
            0.006677771512371827,
        ],
    ];
    check_table(&table, 1e-14, |[x, ..]| [gamma(x), ln_gamma(x), digamma(x), trigamma(x)]);
}

#[test]
fn gamma_differences_match_reference_values() {
    let table = [
        [1e-5, 3e-5, -1.3863116763561623, 75000.00004934621, -9375000000.00007],
        [0.7, 1e-12, -1.2200235536965176e-12, 2.8340491566913935e-12, -6.434992874177984e-12],
        [3.0, 40.0, 117.07873421918512, 2.8267428066483387, -0.37140574042859215],
        [5.0, -4.999, 3.729125055035574, -1002.0816895999081, 1000001.4212095722],
        [12.0, -0.25, -0.6079298662396957, -0.021964786553179953, 0.0019286492078554821],
        [1e9, 3.0, 62.169797513839235, 2.999999997e-9, -2.999999994e-18],
        [1e100, 0.5, 115.12925464970229, 5e-101, -5e-201],
        [1e300, 2.0, 1381.5510557964274, 2e-300, -0.0],
        [-2.5, 1.25, 1.4226754777346502, 2.6109824795682846, 9.642633002682484],
    ];
    check_table(&table, 1e-14, |[a, d, ..]| {
        [ln_rising(a, d), digamma_difference(a, d), trigamma_difference(a, d)]
    });
}

#[test]
fn normal_tails_match_reference_values() {
    let table = [
        [-1e5, 0.0, -5000000012.431864, 100000.00001],
        [-37.3, 8.205494844930773e-305, -700.1836493302922, 37.326771249973376],
        [-6.1, 5.303423262948841e-10, -21.357498419215556, 6.256118131711161],
        [-0.4, 0.3445782583896758, -1.0654340491895766, 1.0687561717456209],
        [0.01, 0.5039893563146316, -0.6852001295571155, 0.7915292828863671],
        [2.2, 0.9860965524865014, -0.014001005759384578, 0.03597476611877418],
        [9.3, 1.0, -7.022284240441625e-21, 6.604579860739295e-20],
        [36.7, 1.0, -3.651529302803418e-295, 1.341104749267097e-293],
        [38.0, 1.0, -2.88542835e-316, 1.097221052e-314],
    ];
    check_table(&table, 2e-15, |[x, ..]| [phi(x), ln_phi(x), inverse_mills_ratio(x)]);
}

#[test]
fn inverse_mills_ratio_derivative_matches_reference_values() {
    let table = [
        [-1e12, -1.0],
        [-1e5, -0.9999999999],
        [-3.0, -0.9294408132147319],
        [0.5, -0.5138245643036329],
        [30.1, -2.197378074668464e-196],
    ];
    check_table(&table, 2e-15, |[x, _]| [inverse_mills_ratio_derivative(x)]);
}

#[test]
fn erf_matches_reference_values() {
    let table = [
        [-2.0, -0.9953222650189527],
        [1e-9, 1.1283791670955127e-9],
        [0.6, 0.6038560908479259],
        [26.1, 1.0],
    ];
    check_table(&table, 2e-15, |[x, ..]| [erf(x)]);
}

#[test]
fn bessel_functions_match_reference_values() {
    let table = [
        [-3.0, 1.585307621813421, -0.8099852939565045, 0.07392872558869344],
        [1e-9, 2.5e-19, 5e-10, 0.5],
        [1.9, 0.7550604747655064, 0.6806490647223306, 0.17848050083875844],
        [12.0, 9.849502499102844, 0.9573814053952422, 0.0036390608204939835],
        [24.9, 22.378752955946688, 0.9797094167355604, 0.0008236990514124422],
        [25.0, 22.476728004999245, 0.9797914534905159, 0.0008170495273215196],
        [700.0, 695.8056999984434, 0.9992854588184261, 1.0211385927539994e-6],
        [1e8, 99999989.8707211, 0.999999995, 5.0000000250000004e-17],
    ];
    check_table(&table, 5e-14, |[x, ..]| [ln_bessel_i0(x), bessel_ratio(0, x), bessel_ratio(1, x)]);
}

#[test]
fn zeta_matches_reference_values() {
    let table = [
        [-7.5, 0.00326903957260022, 0.004349787661844827, -0.009931410531586173],
        [-0.3, -0.29381306812972124, -0.5089726696918256, -0.9151443061130294],
        [0.5, -1.4603545088095868, -3.9226461392091516, -16.008357013928663],
        [1.000001, 1000000.5772980044, -1000000000164.4604, 2.0000000004935997e18],
        [1.5, 2.612375348685488, -3.9322397374311016, 15.989556371225687],
        [4.0, 1.0823232337111381, -0.06891126589612538, 0.06505816136788066],
        [80.0, 1.0, -5.733579094049871e-25, 3.9742141835581433e-25],
    ];
    check_table(&table, 1e-13, |[s, ..]| [zeta(0, s, 1.0), zeta(1, s, 1.0), zeta(2, s, 1.0)]);
}

#[test]
fn ln_1p_ratio_matches_reference_values() {
    let table = [
        [-0.999, 6.914669948931067, -994.0794094605286, 999010.8520331103],
        [-0.21, 1.1224873024812851, -0.682549915851626, 1.1295594801962474],
        [-1e-9, 1.0000000005, -0.5000000006666667, 0.6666666681666666],
        [0.19, 0.9155437217023054, -0.3958294065711781, 0.44996839091385404],
        [0.2, 0.9116077839697732, -0.391372253182199, 0.44150030959976766],
        [3.0, 0.4620981203732969, -0.07069937345776563, 0.026299582305177083],
        [1e80, 1.8420680743952366e-78, -1.8320680743952365e-158, 3.654136148790473e-238],
    ];
    check_table(&table, 2e-14, |[y, ..]| [0, 1, 2].map(|order| ln_1p_ratio(order, y)));
}

#[test]
fn exp_m1_ratio_matches_reference_values() {
    let table = [
        [-10000.0, 0.0001, 1e-8, 2e-12],
        [-0.76, 0.7004389118290668, 0.3062795852883652, 0.19064834679844894],
        [1e-9, 1.0000000005, 0.5000000003333334, 0.33333333358333334],
        [0.74, 1.480993938505898, 0.8310021297141439, 0.5863935879271307],
        [1.5, 2.321126046892043, 1.4403753489640143, 1.0672922482733573],
        [30.0, 356215819384.1154, 344341958738.01154, 333259688801.6146],
        [712.0, 2.3184146982986436e306, 2.315158497879685e306, 2.3119114440911164e306],
    ];
    check_table(&table, 4e-15, |[y, ..]| [0, 1, 2].map(|order| exp_m1_ratio(order, y)));
}

#[test]
fn chi_square_survival_matches_reference_values() {
    let table = [
        [3.84, 1.0, 0.050043521248705106],
        [0.01, 7.0, 0.999999999243059],
        [1370.0, 3.0, 9.525699965408665e-297],
        [1100.0, 1000.0, 0.014614408126295194],
    ];
    check_table(&table, 3e-13, |[x, df, _]| [chi_square_survival(x, df)]);
}

#[test]
fn quantiles_invert_their_distributions() {
    for p in [1e-30, 0.01, 0.3, 0.5, 0.95, 1.0 - 1e-12] {
        assert_close(p, phi(phi_inverse(p)), p, 1e-13, 0.0);
        for df in [0.5, 1.0, 2.0, 7.0, 300.0, 1e6] {
            let x = chi_square_quantile(p, df);
            let lower = ln_gamma_inc(Tail::Lower, 0.5 * df, 0.5 * x);
            assert_close((p, df), lower, p.ln(), 1e-11, 0.0);
        }
    }
}

#[test]
#[rustfmt::skip]
fn limits_and_exact_points() {
    let cases = [
        (gamma(6.0), 120.0), (gamma(INF), INF), (gamma(200.0), INF), (gamma(-3.0), f64::NAN),
        (ln_gamma(0.0), INF), (ln_gamma(-4.0), INF), (ln_gamma(2.0), 0.0), (ln_gamma(INF), INF),
        (digamma(0.0), -INF), (digamma(INF), INF), (trigamma(-1.0), INF), (trigamma(INF), 0.0),
        (ln_rising(1e300, 0.0), 0.0), (ln_rising(INF, 1.0), INF), (digamma_difference(INF, 1.0), 0.0),
        (erf(INF), 1.0), (phi(-INF), 0.0), (phi(0.0), 0.5), (phi(INF), 1.0),
        (ln_phi(-INF), -INF), (ln_phi(0.0), -LN_2), (ln_phi(INF), 0.0),
        (inverse_mills_ratio(-INF), INF), (inverse_mills_ratio(INF), 0.0), (inverse_mills_ratio_derivative(-INF), -1.0), (inverse_mills_ratio_derivative(INF), 0.0),
        (phi_inverse(0.0), -INF), (phi_inverse(1.0), INF), (phi_inverse(1.5), f64::NAN),
        (ln_bessel_i0(-INF), INF), (bessel_ratio(0, -INF), -1.0), (bessel_ratio(1, 0.0), 0.5),
        (zeta(0, 2.0, 1.0), PI * PI / 6.0), (zeta(0, 0.0, 1.0), -0.5), (zeta(0, -400.0, 1.0), 0.0), (zeta(0, INF, 1.0), 1.0),
        (ln_1p_ratio(2, 0.0), 2.0 / 3.0), (ln_1p_ratio(1, -1.0), -INF), (ln_1p_ratio(1, -2.0), f64::NAN),
        (exp_m1_ratio(2, 0.0), 1.0 / 3.0), (exp_m1_ratio(2, -INF), 0.0), (exp_m1_ratio(1, 1e4), INF),
        (chi_square_survival(0.0, 3.0), 1.0), (chi_square_survival(INF, 3.0), 0.0),
        (chi_square_quantile(1.0, 3.0), INF), (chi_square_quantile(0.5, -1.0), f64::NAN),
    ];
    for (index, (actual, expected)) in cases.into_iter().enumerate() {
        assert_close(index, actual, expected, 1e-15, 0.0);
    }
}

#[test]
fn only_nan_gives_nan_inside_the_domain() {
    type Function = fn(f64) -> f64;
    let real_line: [Function; 9] = [
        erf,
        phi,
        ln_phi,
        inverse_mills_ratio,
        inverse_mills_ratio_derivative,
        ln_bessel_i0,
        |x| bessel_ratio(0, x),
        |x| bessel_ratio(1, x),
        |y| exp_m1_ratio(2, y),
    ];
    let half_line: [Function; 8] = [
        gamma,
        ln_gamma,
        digamma,
        trigamma,
        |s| zeta(0, s, 1.0),
        |s| zeta(1, s, 1.0),
        |s| zeta(2, s, 1.0),
        |y| ln_1p_ratio(2, y),
    ];
    for x in EDGE_CASES {
        for (index, function) in real_line.iter().chain(&half_line).enumerate() {
            assert_eq!(function(x).is_nan(), x.is_nan(), "function {index} at {x:e}");
            let mirrored = function(-x);
            if index < real_line.len() {
                assert_eq!(mirrored.is_nan(), x.is_nan(), "function {index} at -{x:e}");
            }
        }
        for other in EDGE_CASES.into_iter().filter(|other| (1e-150..1e306).contains(other)) {
            for (index, step) in
                [ln_rising, digamma_difference, trigamma_difference].iter().enumerate()
            {
                assert_eq!(step(other, x).is_nan(), x.is_nan(), "step {index}: {other:e}, {x:e}");
            }
            let quantile = chi_square_quantile(x, other);
            assert_eq!(quantile >= 0.0, x <= 1.0, "quantile {x:e} with {other:e}");
        }
    }
}

#[test]
fn rules_are_exact_to_their_degrees() {
    assert!(NODES.is_sorted());
    for (weights, degree) in [(KRONROD, 31), (GAUSS, 19)] {
        for k in 0..=degree {
            let sum = NODES.iter().zip(weights).map(|(t, weight)| weight * t.powi(k)).sum();
            assert_close(k, sum, f64::from(1 - k % 2) * 2.0 / f64::from(k + 1), 1e-15, 1.0);
        }
    }
}

#[test]
fn interpolation_recovers_polynomials() {
    for k in 0..=20 {
        let values = NODES.map(|t| t.powi(k));
        let end =
            values.iter().zip(get_endpoint_weights()).map(|(value, weight)| value * weight).sum();
        assert_close(k, end, 1.0, 5e-15, 0.0);
        let interpolant = Interpolant::new(&values);
        for t in generate_low_discrepancy(-1.0, 1.0, 9).chain([-1.0, 1.0]) {
            let integral = (t.powi(k + 1) + (-1_f64).powi(k)) / f64::from(k + 1);
            assert_close((k, t), interpolant.value(t), t.powi(k), 1e-14, 1.0);
            assert_close((k, t), interpolant.integral(t), integral, 5e-15, 1.0);
        }
    }
}

#[test]
#[rustfmt::skip]
fn bessel_functions_of_real_order_match_reference_values() {
    let table = [
        [-0.4, 2.0, 0.78322283949093, 0.26284510396863, 0.69847828707932, -0.84947926568545, -0.11903854282152, 0.20288893893909],
        [2.5, 0.01, -14.446759875866, -6.4014760480051, 250.00142856916, -0.33035658992425, 99.999591838534, -24999.857143537],
        [1.0, 7.0, 5.050106571176, -0.15434843568646, 0.9376022818256, -0.15268871856534, 0.023907356797915, 0.0073669412627843],
        [60.0, 3.0, -164.26339265467, -3.6977937800958, 20.024575551778, -0.016508758829234, 0.33293093010768, -6.6584845461244],
        [3.3, 900.0, 895.67394969291, -0.0036686979166302, 0.99945101963387, -0.0011117216453886, 4.0785815071999e-06, 6.0266433116771e-07],
        [0.5, 20000.0, 19994.129317691, -2.5000625031252e-05, 0.999975, -5.0001250052086e-05, 1.250062504688e-09, 1.25e-09],
    ];
    check_table(&table[..4], 1e-11, |[order, x, ..]| ln_bessel_i_partials(order, x));
    // At large x, the second derivative in x is a small difference of two moments.
    check_table(&table[4..], 1e-6, |[order, x, ..]| ln_bessel_i_partials(order, x));
    let table = [
        [-0.4, 2.0, -2.1393687747797, -0.16535113355229, -1.2421247230261, 0.41092810007669, 0.070158549635559, 0.11818853396044],
        [2.5, 0.01, 12.837312439892, 6.001485117406, -250.00333322333, 0.49034294536806, -99.997778134826, 24999.666699559],
        [1.0, 7.0, -7.6970114871936, 0.13361392773539, -1.0781546370049, 0.13294732901606, -0.017888371062995, 0.012012832970878],
        [60.0, 3.0, 159.47465212728, 3.6811686990661, -20.025407034782, 0.016784460026505, -0.33290327563406, 6.6582087695655],
        [3.3, 900.0, -903.16949820466, 0.0036646238885276, -1.0005621161498, 0.0011104871246138, -4.0695282135747e-06, 6.3185491971141e-07],
        [0.5, 20000.0, -20004.725952424, 2.4999375031248e-05, -1.000025, 4.999875005208e-05, -1.249937504687e-09, 1.25e-09],
    ];
    check_table(&table, 1e-8, |[order, x, ..]| ln_bessel_k_partials(order, x));
        for x in [1e8, 1e20, 1e150] {
        assert_close(x, x * ln_bessel_k_partials(1.0, x)[3], 1.0, 1e-7, 1.0);
    }
    for x in generate_low_discrepancy(-30.0, 12.0, 60).map(f64::exp) {
        let half_order = 0.5 * (PI / (2.0 * x)).ln() - x;
        assert_close(x, ln_bessel_k_partials(0.5, x)[0], half_order, 1e-14, 1.0);
        assert_close(x, ln_bessel_i_partials(0.0, x)[0], ln_bessel_i0(x), 1e-13, 1.0);
    }
}

#[test]
#[rustfmt::skip]
fn bivariate_normal_cdf_matches_reference_values() {
    let table = [
        [0.3, -0.8, 0.5, -1.6983826429620235],
        [1.0, 1.000001, 0.999999, -0.1729159092331981],
        [-4.0, -3.0, -0.6, -36.78305018236123],
        [2.0, -1.9, -0.9999, -5.121606877757068],
        [-30.0, -25.0, 0.7, -472.47232566470706],
        [-1.0, 0.5, -0.99, -13.043952696971209],
        [5.0, 6.0, -0.3, -2.876382008920946e-07],
        [0.0, 0.0, -0.999999, -8.399058671763784],
        [-0.1, 2.0, -0.2, -0.8087427964243549],
    ];
    check_table(&table, 1e-10, |[a, b, rho, _]| [ln_phi2(a, b, rho)]);
    assert_eq!([ln_phi2(0.5, INF, 0.3), ln_phi2(0.5, 2.0, 1.0)], [ln_phi(0.5); 2]);
    assert_eq!([ln_phi2(-INF, 1.0, 0.3), ln_phi2(-1.0, 0.5, -1.0)], [-INF; 2]);
}

#[test]
#[rustfmt::skip]
fn hurwitz_zeta_matches_reference_values() {
    let table = [
        [2.75, 0.98, 1.323016439327251, -0.2535126517853224, 0.3643950220826584],
        [1.01, 0.001, 1172.095597779523, -2598.134850788616, 2051129.7657942185],
        [30.0, 50.0, 2.4414857063006934e-51, -9.613229687530164e-51, 3.785444012354687e-50],
        [0.5, 3.0, -3.1674612899961345, -3.432517067474878, -16.348088598111737],
        [3.0, 1000000000.0, 5.000000005e-19, -1.0611632928834838e-17, 2.253385066075752e-16],
    ];
    check_table(&table, 1e-12, |[s, q, ..]| [0, 1, 2].map(|order| zeta(order, s, q)));
}
