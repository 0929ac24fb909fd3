from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from navarch.chart.certificates import CAS, ISSUERS, read_certificate, renewed_files
from navarch.chart.renewal import is_user_supplied
from navarch.errors import NavarchError
from navarch.link.identity import ca_hash

START = datetime(2030, 1, 1, tzinfo=UTC)
YEAR = timedelta(days=365)
LEAF_FILES = {f"{name}.{suffix}" for name in ISSUERS for suffix in ("crt", "key")}
PEM = serialization.Encoding.PEM


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def issued(leaf_days=365, ca_days=3650, ca_key=new_key):
    keys, files = {name: ca_key() for name in CAS} | {name: new_key() for name in ISSUERS}, {}
    for name, key in keys.items():
        issuer, days = ISSUERS.get(name, name), ca_days if name in CAS else leaf_days
        names = (x509.Name.from_rfc4514_string(f"CN={who},O=group") for who in (issuer, name))
        certificate = (
            x509.CertificateBuilder(*names, key.public_key(), 1, START, START + timedelta(days=days))
            .add_extension(x509.BasicConstraints(name in CAS, None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
            .sign(keys[issuer], hashes.SHA256())
        )
        files[f"{name}.crt"] = certificate.public_bytes(PEM)
        files[f"{name}.key"] = key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    return files


CA_FILES = {f"{name}.crt" for name in (*CAS, "previous-ca")}
DUE = {
    "just over a third left": ({}, 243, True, set()),
    "a third left": ({}, 244, True, LEAF_FILES),
    "expired": ({}, 400, True, LEAF_FILES),
    "long-lived, but the pods must restart within a year": ({"leaf_days": 3650}, 300, True, LEAF_FILES),
    "the chart's CAs in their last third": ({"ca_days": 300}, 200, True, LEAF_FILES | CA_FILES),
    "the chart's CAs have expired": ({"ca_days": 100}, 200, True, LEAF_FILES | CA_FILES),
    "a user's CAs in their last third": ({"ca_days": 300}, 200, False, set()),
    "a user's CAs end before the new certificates": ({"ca_days": 300}, 250, False, LEAF_FILES),
    "a user's RSA CAs": ({"ca_key": lambda: rsa.generate_private_key(65537, 2048)}, 250, False, LEAF_FILES),
}


@pytest.mark.parametrize(("made", "day", "renew_cas", "expected"), DUE.values(), ids=DUE)
def test_what_is_due_is_renewed_once_and_keeps_its_identity(made, day, renew_cas, expected):
    old, now = issued(**made), START + timedelta(days=day)
    changed = renewed_files(old, YEAR, now, renew_cas=renew_cas)
    assert changed.keys() == expected
    new = old | changed
    assert renewed_files(new, YEAR, now, renew_cas=renew_cas) == {}
    assert ca_hash(new["ca.crt"]) == ca_hash(old["ca.crt"])
    for name, issuer in ISSUERS.items() if changed else ():
        before, after = read_certificate(old, name), read_certificate(new, name)
        assert (after.subject, list(after.extensions)) == (before.subject, list(before.extensions))
        assert after.not_valid_before_utc < now and after.not_valid_after_utc == now + YEAR
        key = serialization.load_pem_private_key(new[f"{name}.key"], None)
        assert before.public_key() != after.public_key() == key.public_key()
        after.verify_directly_issued_by(read_certificate(old, issuer))
        before.verify_directly_issued_by(read_certificate(new, issuer))


BROKEN = {
    "no key": (lambda files: files.pop("etcd-ca.key"), "etcd-ca.key is missing"),
    "another key": (lambda files: files.update({"ca.key": files["hub.key"]}), "not the key of ca.crt"),
    "no certificate": (lambda files: files.update({"etcd.crt": b"junk"}), "etcd.crt is missing or is not"),
    "a user's CA has expired": (lambda files: files.update(issued(ca_days=100)), "ca.crt expired at 2030-04"),
}


@pytest.mark.parametrize(("damage", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_renewal_that_cannot_work_names_the_file(damage, cause):
    damage(files := issued())
    with pytest.raises(NavarchError, match=cause):
        renewed_files(files, YEAR, START + YEAR, renew_cas=False)


CHARTS = {"annotations": {"navarch.io/request": "hash"}}
SECRETS = {
    "the chart's": ({"metadata": CHARTS}, False),
    "the chart's, installed by Flux": (
        {"metadata": CHARTS | {"managedFields": [{"manager": "helm-controller"}]}},
        False,
    ),
    "made by hand": ({"metadata": {}}, True),
    "immutable": ({"metadata": CHARTS, "immutable": True}, True),
    "a SealedSecret's": ({"metadata": CHARTS | {"ownerReferences": [{"kind": "SealedSecret"}]}}, True),
    "in Git, for Flux": ({"metadata": CHARTS | {"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}}, True),
    "in Git, for Argo CD": (
        {"metadata": CHARTS | {"managedFields": [{"manager": "argocd-controller"}]}},
        True,
    ),
}


@pytest.mark.parametrize(("secret", "expected"), SECRETS.values(), ids=SECRETS)
def test_a_secret_that_another_tool_would_put_back_is_the_users(secret, expected):
    assert is_user_supplied(secret) is expected
