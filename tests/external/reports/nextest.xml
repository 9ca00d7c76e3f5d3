<?xml version="1.0" encoding="UTF-8"?>
<!-- 3 tests run: 2 passed (1 flaky), 1 failed -->
<testsuites name="nextest-run" tests="3" failures="1" errors="0" time="0.02">
  <testsuite name="shop" tests="3" disabled="0" errors="0" failures="1">
    <testcase name="tests::passes" classname="shop" time="0.004"></testcase>
    <testcase name="tests::fails" classname="shop" time="0.004">
      <failure type="test failure">thread 'tests::fails' panicked at src/lib.rs:3:9:
assertion `left == right` failed</failure>
      <rerunFailure time="0.004" type="test failure">thread 'tests::fails' panicked at src/lib.rs:3:9:
assertion `left == right` failed<system-out>running 1 test</system-out></rerunFailure>
    </testcase>
    <testcase name="tests::flaky" classname="shop" time="0.004">
      <flakyFailure time="0.004" type="test failure">thread 'tests::flaky' panicked at src/lib.rs:7:9</flakyFailure>
    </testcase>
  </testsuite>
</testsuites>
