;; Build with: wat2wasm primes.wat
(module
  (import "panto" "read" (func $read (param i32)))
  (import "panto" "write" (func $write (param i32 i32)))
  (memory (export "memory") 1)

  (data (i32.const 0)
    "{\"value\":{\"tools\":[{\"name\":\"primes.check\","
    "\"description\":\"Says whether a whole number is prime.\","
    "\"schema\":{\"type\":\"object\",\"additionalProperties\":false,\"required\":[\"n\"],"
    "\"properties\":{\"n\":{\"type\":\"integer\",\"minimum\":0,\"maximum\":1000000000000}}}}]}}")
  (data (i32.const 512) "{\"value\":\"prime\"}")
  (data (i32.const 544) "{\"value\":\"not prime\"}")

  ;; Other plugins can call this as deps.primes.is_prime(n).
  (func $is_prime (export "is_prime") (param $n i64) (result i32)
    (local $divisor i64)
    (local.set $divisor (i64.const 2))
    (loop $next
      (if (i64.le_s (i64.mul (local.get $divisor) (local.get $divisor)) (local.get $n))
        (then
          (if (i64.eqz (i64.rem_s (local.get $n) (local.get $divisor))) (then (return (i32.const 0))))
          (local.set $divisor (i64.add (local.get $divisor) (i64.const 1)))
          (br $next))))
    (i64.ge_s (local.get $n) (i64.const 2)))

  (func (export "panto_start") (param $length i32)
    (call $write (i32.const 0) (i32.const 246)))

  ;; Keys are sorted and there is no whitespace, so the message ends in: "n":DIGITS},"tool":"primes.check"}
  (func (export "panto_call") (param $length i32)
    (local $offset i32) (local $digit i64) (local $n i64) (local $weight i64)
    (call $read (i32.const 1024))
    (local.set $offset (i32.add (local.get $length) (i32.const 1000)))
    (local.set $weight (i64.const 1))
    (loop $previous
      (local.set $offset (i32.sub (local.get $offset) (i32.const 1)))
      (local.set $digit (i64.sub (i64.load8_u (local.get $offset)) (i64.const 48)))
      (if (i64.lt_u (local.get $digit) (i64.const 10))
        (then
          (local.set $n (i64.add (local.get $n) (i64.mul (local.get $digit) (local.get $weight))))
          (local.set $weight (i64.mul (local.get $weight) (i64.const 10)))
          (br $previous))))
    (if (call $is_prime (local.get $n))
      (then (call $write (i32.const 512) (i32.const 17)))
      (else (call $write (i32.const 544) (i32.const 21))))))
