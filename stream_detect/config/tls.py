"""TLS settings to a context, for brokers and the Schema Registry alike."""

import ssl

from stream_detect.config.kafka import Tls, reveal
from stream_detect.errors import UserError


def tls_context(tls: Tls) -> ssl.SSLContext:
    setting = "ca"
    try:
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.certificate:
            setting = "certificate, key or key_password"
            # With no password at all, OpenSSL would ask the terminal for one.
            context.load_cert_chain(tls.certificate, tls.key, reveal(tls.key_password) or "")
        if tls.crl:
            setting = "crl"
            context.load_verify_locations(tls.crl)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise UserError(f"cannot load the TLS {setting}: {error.strerror}") from None
    return context
