<?xml version="1.0" encoding="UTF-8"?>
<!-- Tests run: 5, Failures: 1, Errors: 1, Skipped: 1, Flakes: 1 -->
<testsuite name="shop.RefundTest" time="0.3" tests="5" errors="1" skipped="1" failures="1">
  <properties><property name="java.specification.version" value="17"/></properties>
  <testcase name="passes" classname="shop.RefundTest" time="0.01"/>
  <testcase name="fails" classname="shop.RefundTest" time="0.02">
    <failure message="expected: &lt;right&gt; but was: &lt;wrong&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: expected: <right> but was: <wrong>
	at shop.RefundTest.fails(RefundTest.java:3)
]]></failure>
    <rerunFailure message="expected: &lt;right&gt; but was: &lt;wrong&gt;" type="org.opentest4j.AssertionFailedError">
      <stackTrace>org.opentest4j.AssertionFailedError: expected: &lt;right&gt; but was: &lt;wrong&gt;
	at shop.RefundTest.fails(RefundTest.java:3)</stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="flaky" classname="shop.RefundTest" time="0.02">
    <flakyFailure message="wrong" type="org.opentest4j.AssertionFailedError"><stackTrace>wrong</stackTrace></flakyFailure>
  </testcase>
  <testcase name="raises" classname="shop.RefundTest" time="0.02">
    <error message="Connection refused" type="java.net.ConnectException"/>
    <rerunError message="Connection refused" type="java.net.ConnectException"><stackTrace/></rerunError>
  </testcase>
  <testcase name="skips" classname="shop.RefundTest" time="0"><skipped message="later"/></testcase>
</testsuite>
