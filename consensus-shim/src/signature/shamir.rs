//! Shamir's secret sharing. Replica i holds the polynomial's value at i + 1.

use chacha::{ChaCha20Rng, rand_core::RngCore};
use ff::{BatchInvert, PrimeField};

use super::KeyPlan;
use crate::ReplicaId;

/// A uniformly random scalar that is not zero.
pub(super) fn random<F: PrimeField>(rng: &mut ChaCha20Rng) -> F {
    loop {
        let mut candidate = F::Repr::default();
        rng.fill_bytes(candidate.as_mut());
        if let Some(scalar) = F::from_repr_vartime(candidate).filter(|it| !it.is_zero_vartime()) {
            return scalar;
        }
    }
}

/// `bytes` as the fixed-size encoding of a scalar or a point, if they have its length.
pub(super) fn repr<R: Default + AsMut<[u8]>>(bytes: &[u8]) -> Option<R> {
    let mut repr = R::default();
    if bytes.len() != repr.as_mut().len() {
        return None;
    }
    repr.as_mut().copy_from_slice(bytes);
    Some(repr)
}

/// Reads what [`PrimeField::to_repr`] returned.
pub(super) fn read<F: PrimeField>(bytes: &[u8]) -> Option<F> {
    F::from_repr(repr(bytes)?).into()
}

/// A share for each replica. Any quorum of them recovers `secret`.
pub(super) fn split<F: PrimeField>(secret: F, plan: &KeyPlan, rng: &mut ChaCha20Rng) -> Vec<F> {
    let mut coefficients: Vec<F> = (1..plan.quorum()).map(|_| random(rng)).collect();
    coefficients.push(secret);
    let value_at = |x: F| coefficients.iter().fold(F::ZERO, |sum, c| sum * x + c);
    let xs = 1..=u64::from(plan.replicas);
    xs.map(|x| value_at(x.into())).collect()
}

/// The Lagrange coefficient of each of `signers`, or `None` unless they are in rising order.
pub(super) fn coefficients<F: PrimeField>(signers: &[ReplicaId]) -> Option<Vec<F>> {
    if !signers.is_sorted_by(|one, next| one < next) {
        return None;
    }
    let xs = Vec::from_iter(signers.iter().map(|id| F::from(u64::from(id.0) + 1)));
    let denominator = |(index, own): (usize, &F)| {
        let others = xs[..index].iter().chain(&xs[index + 1..]);
        others.fold(*own, |product, other| product * (*other - own))
    };
    let mut inverses: Vec<_> = xs.iter().enumerate().map(denominator).collect();
    inverses.iter_mut().batch_invert();
    let numerator: F = xs.iter().product();
    Some(inverses.iter().map(|inverse| numerator * inverse).collect())
}
