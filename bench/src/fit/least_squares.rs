//! Levenberg-Marquardt, with derivatives by differences.

const ROUNDS: usize = 30;
const DIFFERENCE: f64 = 1e-4;
/// A round that gains less than this part of the sum is the last.
const LEAST_GAIN: f64 = 1e-3;
const DAMPINGS: [f64; 6] = [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0];
const SWEEPS: usize = 2000;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A point near `point` at which the sum of the squares of the `residuals` is least.
pub fn minimize(mut point: Vec<f64>, residuals: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    for _ in 0..ROUNDS {
        let here = residuals(&point);
        let derivative = |index: usize| -> Vec<f64> {
            let mut moved = point.clone();
            moved[index] += DIFFERENCE;
            residuals(&moved).iter().zip(&here).map(|(there, here)| (there - here) / DIFFERENCE).collect()
        };
        let jacobian: Vec<Vec<f64>> = (0..point.len()).map(derivative).collect();
        let normal: Vec<Vec<f64>> = jacobian.iter().map(|a| jacobian.iter().map(|b| dot(a, b)).collect()).collect();
        let downhill: Vec<f64> = jacobian.iter().map(|column| -dot(column, &here)).collect();

        let trials = DAMPINGS.map(|damping| {
            let trial: Vec<f64> =
                solve(&normal, damping, &downhill).iter().zip(&point).map(|(step, at)| at + step).collect();
            let there = residuals(&trial);
            (dot(&there, &there), trial)
        });
        let gains = |(sum, _): &(f64, _)| *sum < dot(&here, &here) * (1.0 - LEAST_GAIN);
        match trials.into_iter().filter(gains).min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, best)) => point = best,
            None => break,
        }
    }
    point
}

/// Solves `(matrix + damping) x = right` by Gauss-Seidel, which converges since that matrix is positive definite.
fn solve(matrix: &[Vec<f64>], damping: f64, right: &[f64]) -> Vec<f64> {
    let mut x = vec![0.0; right.len()];
    for index in (0..right.len()).cycle().take(SWEEPS * right.len()) {
        x[index] += (right[index] - dot(&matrix[index], &x) - damping * x[index]) / (matrix[index][index] + damping);
    }
    x
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_finds_the_constants_of_a_curve() {
        let times = [0.0, 0.5, 1.0, 2.0, 4.0];
        let found = super::minimize(vec![1.0, 0.0], |at| {
            times.iter().map(|time: &f64| at[0] * (at[1] * time).exp() - 3.0 * (-0.5 * time).exp()).collect()
        });
        assert!((found[0] - 3.0).abs() < 1e-6 && (found[1] + 0.5).abs() < 1e-6, "{found:?}");
    }
}
