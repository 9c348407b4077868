package catalog

import (
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
)

const maxKeyBits = 16384

// checkKeySize refuses a PEM private key that would be slow to load, which is done
// in a transaction and then on every node. Working out the values that an RSA key
// leaves out takes time that grows with the cube of its size.
func checkKeySize(text string) error {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		der := block.Bytes
		var pkcs8 struct {
			Version    int
			Algorithm  asn1.RawValue
			PrivateKey []byte
		}
		if _, err := asn1.Unmarshal(der, &pkcs8); err == nil {
			der = pkcs8.PrivateKey
		}
		var key struct {
			Version       int
			N, E, D, P, Q *big.Int
			Dp, Dq, Qinv  *big.Int `asn1:"optional"`
		}
		if _, err := asn1.Unmarshal(der, &key); err != nil {
			continue // It is not an RSA key.
		}
		for _, number := range []*big.Int{key.N, key.D, key.P, key.Q, key.Dp, key.Dq, key.Qinv} {
			if number == nil || number.Sign() <= 0 {
				return errors.New("is an RSA key that lacks some of its values: write it again with openssl rsa")
			}
			if number.BitLen() > maxKeyBits {
				return fmt.Errorf("is an RSA key of more than %d bits", maxKeyBits)
			}
		}
	}
	return nil
}
